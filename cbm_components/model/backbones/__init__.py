"""Image encoders, chosen by name."""

from cbm_components.errors import InputError
from cbm_components.model.backbones.base import SHORT_CONVNEXTS, Backbone
from cbm_components.model.backbones.small_cnn import SmallCNN

__all__ = ["Backbone", "create_backbone"]


def create_backbone(
    name: str, *, image_size: int, spatial_dims: int = 2, channels: int = 1, weights: str = "default"
) -> Backbone:
    """Build a backbone for images scaled to [0, 1].

    Args:
        name: `convnext_breast`, `convnext_nodule`, `small_cnn`, `med3d_resnet18`, `densenet121` or a timm model.
        image_size: The side of the input, in pixels.
        spatial_dims: 2 for pictures and slices, 3 for volumes.
        channels: 1 for grey, or 3 for red, green and blue. A timm model takes either.
        weights: `default` for the published weights, `random` for none, or the path of a file.
    """
    backbone: Backbone
    if name == "small_cnn":
        backbone = SmallCNN(spatial_dims=spatial_dims, channels=channels)
    elif name == "med3d_resnet18":
        # MONAI and timm take seconds to import, which the other backbones need not pay.
        from cbm_components.model.backbones.med3d import Med3DResNet18

        backbone = Med3DResNet18()
    else:
        from cbm_components.model.backbones.timm_model import ShortConvNeXt, TimmBackbone

        backbone = (ShortConvNeXt if name in SHORT_CONVNEXTS else TimmBackbone)(name, image_size=image_size)
    if backbone.spatial_dims != spatial_dims:
        raise InputError(
            f"The backbone {name} reads {backbone.spatial_dims}D images, but spatial_dims is {spatial_dims}. "
            "Use med3d_resnet18 for 3D, a timm model for 2D, or small_cnn (the overlay scratch.json) for either."
        )
    backbone.load_weights(weights)
    return backbone
