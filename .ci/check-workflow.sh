#!/bin/bash
# Lints the GitHub Actions workflow, and has cibuildwheel read its settings for each platform.
source .ci/platforms.sh
need_conda actionlint "$HOST_PLATFORM" actionlint shellcheck

PATH=$ENVIRONMENTS/actionlint/bin:$PATH actionlint .github/workflows/*.yml
for platform in linux macos; do
    "$PYTHON" -m cibuildwheel --platform $platform --print-build-identifiers | grep cp310
done
