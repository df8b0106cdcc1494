"""Which concepts have a place that can be found, and in which crops."""

from collections.abc import Mapping
from typing import NamedTuple

from cbm_components.data.modalities import Modality


class Placed(NamedTuple):
    """What one subject's locator learned from its drawings.

    Attributes:
        crop: For fields of the crop, the least and the greatest value.
        concepts: Those that lie in one part of a lesion. Any other, such as a shape or a size, is of the whole.
        unreliable: Those among them whose peak missed in over a fifth of the held-out drawings.
    """

    modality: str
    crop: Mapping[str, tuple[float, float]]
    concepts: tuple[str, ...]
    unreliable: tuple[str, ...] = ()

    def fits(self, preprocessing: Modality) -> bool:
        stored = preprocessing.as_stored()
        return (preprocessing.modality, preprocessing.spatial_dims) == (self.modality, 2) and all(
            field in stored and least <= stored[field] <= greatest for field, (least, greatest) in self.crop.items()
        )


PLACED = {
    "lidc": Placed(
        "CT",
        {
            **{"image_size": (96, 96), "crop_mm": (32, 40), "widening": (0, 24), "centering": (False, True)},
            **{"lowest_hu": (-1000, -1000), "highest_hu": (400, 400)},
        },
        ("calcification", "well_defined_margin", "lobulation", "spiculation"),
    ),
    "mass": Placed(
        "MG",
        {"image_size": (112, 160), "specks": (0, 0)},
        ("circumscribed", "obscured", "microlobulated", "ill_defined", "spiculated"),
        unreliable=("obscured", "ill_defined"),
    ),
    "calc": Placed(
        "MG",
        {"image_size": (128, 160), "specks": (0.5, 0.5)},
        (
            *("punctate", "amorphous", "pleomorphic", "fine_linear_branching", "round_and_regular", "lucent_center"),
            *("eggshell", "coarse", "dystrophic", "large_rodlike", "vascular", "skin"),
        ),
        unreliable=("punctate", "amorphous", "skin"),
    ),
    "ultrasound": Placed(
        "US",
        {"image_size": (128, 160)},
        (
            *("circumscribed", "indistinct", "angular", "spiculated", "microlobulated"),
            *("shadowing", "enhancement", "halo", "calcifications"),
        ),
        unreliable=("angular", "microlobulated"),
    ),
}
