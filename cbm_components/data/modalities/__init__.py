"""The kinds of image. Each is one object, which training, prediction, reports and review all go through."""

from cbm_components.data.modalities.base import Crop, Modality
from cbm_components.data.modalities.ct import CTCrop
from cbm_components.data.modalities.mammography import MammogramCrop
from cbm_components.data.modalities.picture import PictureCrop
from cbm_components.data.modalities.ultrasound import UltrasoundCrop

__all__ = ["STOCK_MODALITIES", "CTCrop", "Crop", "MammogramCrop", "Modality", "PictureCrop", "UltrasoundCrop"]

# By the name under which a trained model's metadata has its own.
STOCK_MODALITIES: dict[str, type[Modality]] = {
    kind.modality: kind for kind in (CTCrop, MammogramCrop, PictureCrop, UltrasoundCrop)
}
