#!/bin/bash
# Installs blockops from a git URL, with a Clang that has no OpenMP, and runs it outside the checkout.
source .ci/platforms.sh
need_debian clang
leave_checkout

copy_sources "$WORK/repository"
git -C "$WORK/repository" init --quiet
git -C "$WORK/repository" add --all
git -C "$WORK/repository" -c user.name=check -c user.email=check@example.invalid commit --quiet --message "Working tree"
"$PYTHON" -m venv "$WORK/venv"
python=$WORK/venv/bin/python
CC=$ROOT/.ci/clang-without-openmp BLOCKOPS_CFLAGS="$WARNINGS $QUICK" \
    quietly "$python" -m pip install --no-compile "git+file://$WORK/repository" ml_dtypes

expect_config "OpenMP: not available" "$python"
expect_config "^threads: 1$" "$python"
expect_working "$python"
