"""Maps scores to CompreFace's similarities. Its API has no "unknown", so the number must carry the decision."""

# By default Double Take calls a face unknown below 0.40, and a match from 0.60.
_MAX_STRANGER_SIMILARITY, _MIN_MATCH_SIMILARITY = 0.39, 0.61


def compute_similarity(score: float, threshold: float, is_accepted: bool) -> float:
    """It rises with the score, and quickly once accepted: many clients are configured to require 0.9 or more."""
    if not is_accepted:
        return round(_MAX_STRANGER_SIMILARITY * min(1, max(0, score) / min(1, max(threshold, 1e-6))), 5)
    shortfall = min(1, max(0, 1 - score) / max(1 - threshold, 1e-6))
    return round(1 - (1 - _MIN_MATCH_SIMILARITY) * shortfall**4, 5)
