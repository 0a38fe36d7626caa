"""The attention layer. Keras makes the projections and the mask, and leaves the rest to a subclass."""

from functools import partial
from typing import Any

import keras

from ._backend import backend, replacement, with_next_key

# Stands for a mask that is only causal. The kernel needs no array for that, and skips the hidden tiles.
_CAUSAL = object()


def _with_whole_batch(*inputs: Any) -> list[Any]:
    """Keras's products share an input of one sample, such as a learned query, with the whole batch."""
    batch = next((x.shape[0] for x in inputs if x.shape[0] != 1), 1)
    return [x if x.shape[0] == batch else keras.ops.broadcast_to(x, (batch, *x.shape[1:])) for x in inputs]


@replacement
class MultiHeadAttention(keras.layers.MultiHeadAttention):
    """Attention a tile at a time, with dropout, so that no array of weights is held.

    Keras's own code answers a call that asks for the scores, or whose inputs have more than three axes.
    """

    def _compute_attention_mask(
        self, query: Any, value: Any, use_causal_mask: bool = False, **masks: Any
    ) -> Any:
        has_others = self._sliding_window is not None or any(mask is not None for mask in masks.values())
        is_overridden = type(self)._compute_attention is not MultiHeadAttention._compute_attention
        if use_causal_mask and not has_others and not is_overridden:
            return _CAUSAL
        return super()._compute_attention_mask(query, value, use_causal_mask=use_causal_mask, **masks)

    def _compute_attention(
        self,
        query: Any,
        key: Any,
        value: Any,
        attention_mask: Any = None,
        training: bool | None = None,
        return_attention_scores: bool = False,
        use_causal_mask: bool = False,
    ) -> tuple[Any, Any]:
        is_causal = use_causal_mask or attention_mask is _CAUSAL
        mask = None if attention_mask is _CAUSAL else attention_mask
        are_sequences = len(query.shape) == 4 and tuple(self.attention_axes) == (1,)
        suits_kernel = are_sequences and all(map(backend.takes, (query, key, value)))
        if not suits_kernel or return_attention_scores or (is_causal and mask is not None):
            return super()._compute_attention(
                query, key, value, mask, training, return_attention_scores, is_causal
            )

        if mask is not None:
            mask = keras.ops.cast(mask, "bool")
            while len(mask.shape) < 4:  # Keras puts the missing axes just before the queries'
                mask = keras.ops.expand_dims(mask, -3)
        query, key, value = _with_whole_batch(query, key, value)
        attend = partial(backend.attend, query, key, value, mask, is_causal)
        if training and self.dropout > 0:
            out = with_next_key(self._dropout_layer, partial(attend, self._dropout_layer.rate))
        else:
            out = attend(0.0, None)
        if mask is None:
            return out, None
        # For a query that sees no key, Keras gives zeros if the layer has dropout, and else the mean value.
        sees_any = keras.ops.swapaxes(keras.ops.any(mask, -1, keepdims=True), 1, 2)
        filler = 0 if self.dropout > 0 else keras.ops.mean(value, 1, keepdims=True)
        return keras.ops.where(sees_any, out, filler), None
