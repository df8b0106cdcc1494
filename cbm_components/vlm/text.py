"""The BERT that both models read prompts with."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import torch
from torch import Tensor, nn

from cbm_components.errors import InputError, first_line
from cbm_components.vlm.checkpoints import Checkpoint

# The pooler, and a buffer that older versions of transformers saved.
UNUSED_BERT_TENSORS = r"\.pooler\.|\.embeddings\.position_ids$"

_BATCH_SIZE = 8
_MAX_VOCABULARY_BYTES = 10_000_000
_SPECIAL_TOKENS = ("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]")


class TextEncoder(nn.Module):
    """BERT-base's twelve layers, still untrained, as wide as they are in `checkpoint`.

    Args:
        checkpoint: Holds the BERT under `prefix`.
        vocabulary: Its `vocab.txt`, one token a line.
        pooling: The token whose features stand for a text.
        max_tokens: The longest text that the model was trained on.
    """

    def __init__(
        self,
        checkpoint: Checkpoint,
        vocabulary: Path,
        *,
        prefix: str,
        pooling: Literal["first", "last"],
        max_tokens: int,
    ) -> None:
        from transformers import BertConfig, BertModel, BertTokenizer

        super().__init__()
        size, self.width = checkpoint.shape(f"{prefix}.embeddings.word_embeddings.weight", 2)
        self.pooling = pooling
        self.max_tokens = max_tokens
        # Bio_ClinicalBERT's vocabulary has capitals, but its tokenizer as published lowers them, like CXR-BERT's.
        self.tokenizer = BertTokenizer(vocab=_read_vocabulary(vocabulary, size), do_lower_case=True)
        config = BertConfig(vocab_size=size, hidden_size=self.width, intermediate_size=4 * self.width)
        self.bert = BertModel(config, add_pooling_layer=False)

    def forward(self, texts: Sequence[str]) -> Tensor:
        """Shape (texts, `width`). Texts of like length are read together, since padding costs as much as text."""
        order = torch.tensor([len(text) for text in texts]).argsort(stable=True)
        pooled = [self._pool([texts[index] for index in batch]) for batch in order.split(_BATCH_SIZE)]
        return torch.cat(pooled)[order.argsort()]

    def _pool(self, texts: Sequence[str]) -> Tensor:
        tokens = self.tokenizer(list(texts), padding=True, return_tensors="pt").to(self.bert.device)
        lengths = tokens["attention_mask"].sum(dim=1)
        for text, ids, length in zip(texts, tokens["input_ids"], lengths.tolist(), strict=True):
            if length > self.max_tokens:
                raise InputError(
                    f"The prompt {text!r:.80} has {length} tokens, over the limit of {self.max_tokens}. Shorten it."
                )
            if self.tokenizer.unk_token_id in ids:
                raise InputError(f"The prompt {text!r:.200} has a sign that the model cannot read. Spell it in words.")
        features = self.bert(**tokens).last_hidden_state
        return features[:, 0] if self.pooling == "first" else features[range(len(texts)), lengths - 1]


def _read_vocabulary(path: Path, size: int) -> dict[str, int]:
    remedy = "Give the vocab.txt of the BERT that this model was built on."
    try:
        if path.stat().st_size > _MAX_VOCABULARY_BYTES:
            raise InputError(f"{path} is larger than {_MAX_VOCABULARY_BYTES:,} bytes, the limit here. {remedy}")
        tokens = path.read_text(encoding="utf-8-sig").removesuffix("\n").split("\n")
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"Cannot read {path} ({first_line(error)}). {remedy}") from error
    if len(tokens) != size:
        raise InputError(f"{path} has {len(tokens):,} tokens, and the checkpoint has {size:,}. {remedy}")
    if missing := [token for token in _SPECIAL_TOKENS if token not in tokens]:
        raise InputError(f"{path} lacks the tokens {', '.join(missing)}. {remedy}")
    return {token: index for index, token in enumerate(tokens)}
