"""What a model's card and the training command say about its PathFinder agents."""

from pathlib import Path

from agents.classifier.record import ModelRecord
from agents.fitted import AgentsRecord, read_agents
from tools.errors import InputError
from tools.reports.evaluation import Section, figures_table


def agents_table(record: AgentsRecord) -> list[list[str]]:
    """Held-out figures on what each navigator saw, before the rules that only withhold calls."""
    titles = {key: "{} navigator, {} diagnoser".format(*key.split("/")) for key in record.figures}
    return [list(row) for row in figures_table({titles[k]: f for k, f in record.figures.items()})]


def agents_notes(record: AgentsRecord) -> list[str]:
    notes = [str(closing) for closing in list(record.closing.values())[-1:]]
    if shortfall := record.rules["default/default"].shortfall:
        notes.append(f"graphs.pathfinder will rank classes and call none. {shortfall}")
    return notes


def agents_sections(record: AgentsRecord) -> list[Section]:
    from tools.reports.plots import loss_curve

    taught = ", ".join(f"{count} by {source}" for source, count in record.targets.items())
    text = [
        "These figures are for the views that each navigator chose on held-out patients. A "
        "diagnosis can still be withheld by a split vote or a worse focus.",
        f"Slides that taught the navigator: {taught}.",
        *agents_notes(record),
    ]
    curves = [Section(f"Training: {n}", plots=[loss_curve(c)]) for n, c in record.curves.items()]
    return [Section("PathFinder", text, agents_table(record)), *curves]


def pathfinder_notes(folder: Path, classifier: ModelRecord) -> list[str]:
    """Whether the model can drive PathFinder, and how well, or else what it lacks."""
    try:
        record = read_agents(folder, classifier)
    except InputError as lack:
        return [str(lack)]
    accuracy = record.figures["default/default"]["accuracy"]
    drives = f"It drives `graphs.pathfinder --model {folder}`, with held-out accuracy {accuracy}."
    said = f" {classifier.rule.shortfall}"  # by the classifier's own warning
    return [drives, *(note.removesuffix(said) for note in agents_notes(record))]
