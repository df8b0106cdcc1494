"""CT-CLIP (Hamamci et al., 2024): a 3D vision transformer, and CXR-BERT."""

from pathlib import Path

from torch import Tensor, nn

from cbm_components.vlm.checkpoints import Checkpoint
from cbm_components.vlm.ct_vit import GRID, CTViT
from cbm_components.vlm.encoder import Encoder
from cbm_components.vlm.text import UNUSED_BERT_TENSORS, TextEncoder

_RENAMES = {
    r"^text_transformer\.": "text.bert.",
    r"^to_text_latent\.": "text_projection.",
    r"^to_visual_latent\.": "image_projection.",
    r"^temperature$": "log_scale",
    r"^visual_transformer\.": "image.",
    r"\.to_patch_emb\.1\.": ".patch_norm.",
    r"\.to_patch_emb\.2\.": ".patch_projection.",
    r"\.to_patch_emb\.3\.": ".token_norm.",
    r"\.spatial_rel_pos_bias\.net\.0\.0\.": ".offset_bias.0.",
    r"\.spatial_rel_pos_bias\.net\.1\.0\.": ".offset_bias.2.",
    r"\.spatial_rel_pos_bias\.net\.2\.": ".offset_bias.4.",
    r"\.enc_spatial_transformer\.": ".across.",
    r"\.enc_temporal_transformer\.": ".along.",
    r"\.norm_out\.": ".norm.",
    r"(\.layers\.\d)\.0\.dsconv\.": r"\1.neighbors.",
    r"(\.layers\.\d)\.1\.norm\.": r"\1.query_norm.",
    r"(\.layers\.\d)\.1\.": r"\1.",
    r"(\.layers\.\d)\.3\.0\.": r"\1.hidden_norm.",
    r"(\.layers\.\d)\.3\.1\.": r"\1.widen.",
    r"(\.layers\.\d)\.3\.4\.": r"\1.narrow.",
    r"\.gamma$": ".weight",
    r"\.beta$": ".bias",
    r"\.vq\._codebook\.embed$": ".codebook",
}
# What only training, reconstruction or cross-attention reads.
_UNUSED = (
    r"_latent_extra\.|\.to_pixels|\.to_patch_emb_first_frame\.|\.context_norm\.|\.null_kv$"
    r"|\._codebook\.(initted|cluster_size)$"
)


class CTCLIP(Encoder):
    """Reads volumes of shape (240, 480, 480)."""

    def __init__(self, checkpoint: Checkpoint, vocabulary: Path) -> None:
        shared, _ = checkpoint.shape("to_visual_latent.weight", 2)
        _, codes, width = checkpoint.shape("visual_transformer.vq._codebook.embed", 3)
        (head_width,) = checkpoint.shape("visual_transformer.enc_spatial_transformer.layers.0.1.q_scale", 1)
        text = TextEncoder(checkpoint, vocabulary, prefix="text_transformer", pooling="first", max_tokens=512)
        super().__init__(text, nn.Linear(text.width, shared, bias=False))
        self.image = CTViT(width=width, head_width=head_width, codes=codes)
        self.image_projection = nn.Linear(GRID * GRID * width, shared, bias=False)
        self._load(checkpoint, _RENAMES, f"{_UNUSED}|{UNUSED_BERT_TENSORS}")

    def _project_image(self, image: Tensor) -> Tensor:
        return self.image_projection(self.image(image))
