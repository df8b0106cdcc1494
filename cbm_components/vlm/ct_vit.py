"""CT-CLIP's image encoder: a transformer across each slab of a chest, then one along its depth, then a codebook."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

GRID = 24  # patches along each axis
PATCH = (10, 20, 20)

_LAYERS = 4
_HEADS = 8
_ATTENTION_SCALE = 8


class CTViT(nn.Module):
    """Maps a volume of shape (240, 480, 480) to its depth-averaged codes, flattened: 24 x 24 x `width` values."""

    codebook: Tensor

    def __init__(self, *, width: int, head_width: int, codes: int) -> None:
        super().__init__()
        voxels = PATCH[0] * PATCH[1] * PATCH[2]
        self.patch_norm = nn.LayerNorm(voxels)
        self.patch_projection = nn.Linear(voxels, width)
        self.token_norm = nn.LayerNorm(width)
        self.offset_bias = nn.Sequential(
            nn.Linear(2, width), nn.LeakyReLU(0.1), nn.Linear(width, width), nn.LeakyReLU(0.1), nn.Linear(width, _HEADS)
        )
        self.across = _Transformer(width, head_width)
        self.along = _Transformer(width, head_width)
        self.register_buffer("codebook", torch.zeros(1, codes, width))

    def forward(self, volume: Tensor) -> Tensor:
        slabs = torch.stack([self._embed_slab(slab) for slab in volume.split(PATCH[0])])
        slabs = self.across(slabs, self._attention_bias())
        columns = self.along(slabs.transpose(0, 1).contiguous())
        codes = self.codebook[0]
        directions = F.normalize(codes, dim=1).T
        nearest = torch.cat([(F.normalize(part, dim=-1) @ directions).argmax(dim=-1) for part in columns.split(GRID)])
        return codes[nearest].mean(dim=1).flatten()

    def _embed_slab(self, slab: Tensor) -> Tensor:
        depth, height, width = PATCH
        patches = slab.reshape(depth, GRID, height, GRID, width).permute(1, 3, 0, 2, 4).reshape(GRID * GRID, -1)
        return self.token_norm(self.patch_projection(self.patch_norm(patches)))

    def _attention_bias(self) -> Tensor:
        """Shape (1, heads, patches, patches). It depends on the offset alone, so each offset is computed once."""
        steps = torch.arange(1 - GRID, GRID, device=self.codebook.device)
        offsets = torch.cartesian_prod(steps, steps)
        by_offset = self.offset_bias(offsets.sign() * (offsets.abs() + 1).log()).view(len(steps), len(steps), _HEADS)
        places = torch.cartesian_prod(steps[GRID - 1 :], steps[GRID - 1 :])
        rows, columns = (places[:, None] - places + GRID - 1).unbind(dim=-1)
        return by_offset[rows, columns].permute(2, 0, 1)[None].contiguous()


class _Transformer(nn.Module):
    def __init__(self, width: int, head_width: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(_Layer(width, head_width) for _ in range(_LAYERS))
        self.norm = nn.LayerNorm(width)

    def forward(self, tokens: Tensor, bias: Tensor | None = None) -> Tensor:
        """Keeps the shape (sequences, length, width)."""
        for layer in self.layers:
            tokens = layer(tokens, bias)
        return self.norm(tokens)


class _Layer(nn.Module):
    def __init__(self, width: int, head_width: int) -> None:
        super().__init__()
        inner, hidden = _HEADS * head_width, 8 * width // 3
        self.neighbors = nn.Conv3d(width, width, 3, padding=(0, 1, 1), groups=width)
        self.query_norm = nn.LayerNorm(width)
        self.to_q = nn.Linear(width, inner, bias=False)
        self.to_kv = nn.Linear(width, 2 * inner, bias=False)
        self.q_scale = nn.Parameter(torch.ones(head_width))
        self.k_scale = nn.Parameter(torch.ones(head_width))
        self.to_out = nn.Linear(inner, width, bias=False)
        self.hidden_norm = nn.LayerNorm(width)
        self.widen = nn.Linear(width, 2 * hidden, bias=False)
        self.narrow = nn.Linear(hidden, width, bias=False)

    def forward(self, tokens: Tensor, bias: Tensor | None) -> Tensor:
        tokens = tokens + self._mix_neighbors(tokens)
        # The rest treats each sequence alone. A slab's worth at a time stays in the processor's cache.
        parts = (part + self._attend(part, bias) for part in tokens.chunk(GRID))
        return torch.cat([part + self._feed_forward(part) for part in parts])

    def _mix_neighbors(self, tokens: Tensor) -> Tensor:
        # In the second transformer depth is the grid's last axis here, not its first. The weights were trained so.
        grid = F.pad(tokens.view(1, GRID, GRID, GRID, -1), (0, 0, 0, 0, 0, 0, 2, 0))
        return self.neighbors(grid.movedim(-1, 1)).movedim(1, -1).reshape(tokens.shape)

    def _attend(self, tokens: Tensor, bias: Tensor | None) -> Tensor:
        # Only the queries are made from normalized tokens.
        projected = (self.to_q(self.query_norm(tokens)), *self.to_kv(tokens).chunk(2, dim=-1))
        queries, keys, values = (part.unflatten(-1, (_HEADS, -1)).transpose(1, 2) for part in projected)
        queries, keys = F.normalize(queries, dim=-1) * self.q_scale, F.normalize(keys, dim=-1) * self.k_scale
        attended = F.scaled_dot_product_attention(queries, keys, values, attn_mask=bias, scale=_ATTENTION_SCALE)
        return self.to_out(attended.transpose(1, 2).flatten(2))

    def _feed_forward(self, tokens: Tensor) -> Tensor:
        values, gates = self.widen(self.hidden_norm(tokens)).chunk(2, dim=-1)
        return self.narrow(values * F.gelu(gates))
