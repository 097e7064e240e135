"""Training's wiring: check the labels, load the features, fit, evaluate and save."""

from langgraph.graph import END, START, StateGraph
from langgraph.runtime import Runtime

from graphs.train.context import TrainContext
from graphs.train.nodes import (
    TrainState,
    check_labels,
    evaluate,
    fit_classifier,
    load_features,
    save,
)


def after_labels(state: TrainState, runtime: Runtime[TrainContext]) -> str:
    would_embed = runtime.context.settings.dry_run and runtime.context.data.sources
    return END if would_embed else "load_features"


def after_features(state: TrainState, runtime: Runtime[TrainContext]) -> str:
    return END if state["is_finished"] or runtime.context.settings.dry_run else "fit_classifier"


builder = StateGraph(TrainState, context_schema=TrainContext)
builder.add_node(check_labels)
builder.add_node(load_features)
builder.add_sequence([fit_classifier, evaluate, save])
builder.add_edge(START, "check_labels")
builder.add_conditional_edges("check_labels", after_labels, ["load_features", END])
builder.add_conditional_edges("load_features", after_features, ["fit_classifier", END])
builder.add_edge("save", END)

graph = builder.compile(name="train")
