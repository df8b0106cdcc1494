"""Numbers as every output writes them, so that no two labels contradict each other. `report/head.js` repeats this."""

from cbm_components.data.terms import Term

FLAGGED = "Flagged: do not trust this score"
_MOST_DECIMALS = 12


def format_probability(probability: float) -> str:
    """Two decimals, and never the certainty that 0.00 or 1.00 would claim."""
    return "<0.01" if probability < 0.005 else ">0.99" if probability >= 0.995 else f"{probability:.2f}"


def format_against(score: float, threshold: float) -> tuple[str, str]:
    """Both, with as many decimals as it takes to show that the score is the lower, if it is."""
    texts = format_probability(score), format_probability(threshold)
    for decimals in range(3, _MOST_DECIMALS + 1):
        if score < threshold and texts[0] == texts[1]:
            texts = f"{score:.{decimals}f}", f"{threshold:.{decimals}f}"
    return texts


def format_signed(number: float) -> str:
    """What rounds to nothing has no sign."""
    return f"{number:+.2f}" if round(number, 2) else "0.00"


def describe_lack(term: Term, value: float, excess: float, contribution: float) -> str:
    """A word for a bar that stands for too little of a concept. `excess` is what it counts as, less its mean."""
    if excess >= 0 or not round(contribution, 2):
        return ""
    return "absent" if value < 0.5 and not term.is_grade else "low"
