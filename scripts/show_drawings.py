"""Make the picture of drawings in docs/method.md: for some concepts of each task, drawings as the network sees them.

.venv/bin/python scripts/show_drawings.py docs/figures/drawings.jpg
"""

import argparse
from dataclasses import replace

from matplotlib.figure import Figure

from cbm_components import load_cohort
from cbm_components.bundle.templates import template_modality
from cbm_components.data.task.definition import shipped_task

SHOWN = {
    "lidc": ("round", "lobulation", "spiculation", "calcification", "well_defined_margin", "large"),
    "mass": ("oval", "lobulated", "microlobulated", "spiculated", "ill_defined", "lymph_node"),
    "calc": ("punctate", "pleomorphic", "fine_linear_branching", "eggshell", "vascular", "large_rodlike"),
    "ultrasound": ("circumscribed", "angular", "anechoic", "shadowing", "halo", "calcifications"),
}
ROW_TITLES = {"lidc": "Nodules", "mass": "Masses", "calc": "Calcifications", "ultrasound": "Ultrasound"}
DRAWN = 120


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output")
    figure = Figure(figsize=(9.6, 7), layout="constrained")
    for row, (task, concepts) in zip(figure.subplots(len(SHOWN), 6), SHOWN.items(), strict=True):
        crop = replace(template_modality(task), **{"calc": {"specks": 0}}.get(task, {}))
        drawings = load_cohort(dataset_dir=None, concepts=concepts, preprocessing=crop, phantoms=DRAWN)
        unused = list(range(DRAWN))
        for column, (axes, concept) in enumerate(zip(row, concepts, strict=True)):
            unused.remove(first := next(index for index in unused if drawings.labels[index, column]))
            axes.imshow(drawings.images[first, 0], cmap="gray", vmin=0, vmax=1)
            axes.set(xticks=[], yticks=[])
            axes.set_title(shipped_task(task).term(concept).title, fontsize=9)
        row[0].set_ylabel(ROW_TITLES[task])
    figure.savefig(parser.parse_args().output, dpi=110)


if __name__ == "__main__":
    main()
