"""Training's wiring: check the inputs, load the features, fit the classifier, then the agents."""

from langgraph.graph import END, START, StateGraph
from langgraph.runtime import Runtime

from graphs.train.agent_nodes import (
    calibrate_agents,
    can_fit_agents,
    check_agents,
    fit_navigators,
    fit_triage_and_diagnoser,
)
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


def after_classifier(state: TrainState, runtime: Runtime[TrainContext]) -> str:
    return "fit_navigators" if can_fit_agents(runtime.context) else "save"


builder = StateGraph(TrainState, context_schema=TrainContext)
builder.add_sequence([check_labels, check_agents])
builder.add_node(load_features)
builder.add_sequence([fit_classifier, evaluate])
builder.add_sequence([fit_navigators, fit_triage_and_diagnoser, calibrate_agents, save])
builder.add_edge(START, "check_labels")
builder.add_conditional_edges("check_agents", after_labels, ["load_features", END])
builder.add_conditional_edges("load_features", after_features, ["fit_classifier", END])
builder.add_conditional_edges("evaluate", after_classifier, ["fit_navigators", "save"])
builder.add_edge("save", END)

graph = builder.compile(name="train")
