import torch

from cbm_components import load_cohort, load_model
from tests.helpers import config_of, train


def test_a_distilled_backbone_sees_less_difference_between_turns(nodule_model, cohort, tmp_path):
    options = {"init_from": str(nodule_model), "dataset_dir": cohort, "allow_flagged": True, "fit_heads": True}
    options |= {"image_size": 24, "epochs": 8, "learning_rate": 1e-3, "val_interval": 8, "evaluate_test": False}

    def share_of_variance_between_turns(lambda_v):
        train(tmp_path / str(lambda_v), lambda_v=lambda_v, **options)
        model = load_model(str(lambda_v))
        images = load_cohort(dataset_dir=cohort, concepts=model.concepts, preprocessing=model.preprocessing).images
        with torch.no_grad():
            features = torch.stack([model.network.backbone(images.rot90(turns, [2, 3])) for turns in range(4)])
        return (features.var(dim=0).mean(dim=0) / features.var(dim=(0, 1)).clamp(min=1e-12)).mean()

    assert share_of_variance_between_turns(30) < 0.8 * share_of_variance_between_turns(0)


def test_the_papers_recipes_distil_nothing():
    assert {config_of(task, "paper")["lambda_v"] for task in ("lidc", "mass", "calc", "ultrasound")} == {0}
