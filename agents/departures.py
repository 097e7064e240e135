"""Where `--agents paper` differs from the PathFinder paper."""

PAPER_ENCODER = "quiltnet"
PAPER_DESCRIBER = "patho-r1"
PAPER_CASES = 20_000


def departures(encoder: str, describer: str, resampled_cases: int) -> list[str]:
    found = [
        "Tiles have the encoder's own size and come from our tissue mask, not 512 px patches.",
        "The triage network's blocks use exact attention, and it closes a case only once held-out "
        "slides have shown its sensitivity.",
        "The U-Net's widths, its optimiser and the size of T5 (small) are our choices.",
        "A view is one tile inside the grid square that was drawn, not the whole square.",
        f"The describer is {describer}, not Quilt-LLaVA, which stock transformers cannot load.",
        "GPT-2's prompt is worded differently, its head reads a standardised state, and its vote "
        "is calibrated and may be withheld.",
    ]
    if encoder != PAPER_ENCODER:
        found.append(f"The encoder is {encoder}, not QuiltNet.")
    if resampled_cases != PAPER_CASES:
        found.append(f"GPT-2 trains on {resampled_cases:,} resampled cases, not {PAPER_CASES:,}.")
    return [f"Unlike the paper: {line}" for line in found]
