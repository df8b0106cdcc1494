"""Which of CBIS-DDSM's rows are the CC and the MLO view of one lesion."""

from collections import defaultdict
from collections.abc import Sequence

from cbm_components.data.collections.jobs import Row


def lesion_ids(rows: Sequence[Row], concepts: Sequence[str]) -> dict[str, str]:
    """By `case_id`: the patient, the side and the abnormality's number, or a blank where those may pair two lesions.

    The abnormalities are numbered in each picture alone, so in a breast with several the numbers can be crossed. The
    descriptions show where: one lesion's views seldom differ in their concepts, and cannot in their diagnosis.
    """
    breasts: dict[str, dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        breasts[row["breast"]][row["abnormality"]].append(row)
    ids: dict[str, str] = {}
    for breast, lesions in breasts.items():
        compared = ["malignant", *concepts] if len(lesions) > 1 else ["malignant"]
        agree = all(view[name] == views[0][name] for views in lesions.values() for view in views for name in compared)
        ids |= {view["case_id"]: f"{breast}_{number}" * agree for number, views in lesions.items() for view in views}
    return ids
