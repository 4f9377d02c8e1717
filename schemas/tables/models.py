"""The tables that say which models there are and how good they are."""

from schemas.contract import Column, Table

MODELS = Table(
    "models",
    "One row per model trained.",
    (
        Column("model_version", "integer", "The model's number, which also names its folder.", required=True),
        Column("run_id", "text", "The run that trained it.", required=True),
        Column("run_date", "date", "That run's date. The model saw no later cycle.", required=True),
        Column("method", "text", "Its network, or the baseline that clearly beat the network.", required=True),
        Column("is_current", "boolean", "Whether forecasts come from this model now.", required=True),
        Column("promoted", "boolean", "Whether it has ever been the current model.", required=True),
        Column("reason", "text", "Why it was or was not promoted.", required=True),
        Column("cells", "integer", "Cells trained on."),
        Column("finished_cells", "integer", "Those among them whose life had ended."),
        Column("soh_error", "real", "Back-test error of SOH, over all horizons of `accuracy`."),
        Column("rul_error", "real", "Back-test error of RUL, as in `accuracy`."),
        Column("workers", "integer", "Training workers."),
        Column("resumed_from_step", "integer", "The checkpoint that training resumed from; 0 if it ran through."),
        Column("loss_curve", "text", "Loss by step, as a JSON list."),
        Column("settings", "text", "The [model] and [train] settings, as JSON."),
        Column("fingerprint", "text", "A hash of the data, settings and code; the same again reuses the model."),
    ),
    key=("model_version",),
)

ACCURACY = Table(
    "accuracy",
    "How wrong forecasts are: one row per source, model, method, cohort, measure and horizon.",
    (
        Column("source", "text", "`backtest`, out of fold, or `realised`: forecasts that came due.", required=True),
        Column("model_version", "integer", "The model tested; null for `realised`, which pools all published."),
        Column("method", "text", "The network, or the rival or baseline tested beside it.", required=True),
        Column("cohort", "text", "`all` cells, or a group of them.", required=True),
        Column("measure", "text", "`soh`, in fractions of nominal, or `rul`, in fractions of life.", required=True),
        Column("horizon_cycles", "integer", "How far ahead; null for `rul`.", "cycles"),
        Column("cells", "integer", "Cells scored. Each weighs the same.", required=True),
        Column("error", "real", "Mean absolute error of the median forecast."),
        Column("bias", "real", "Mean error; above zero is too hopeful."),
        Column("coverage", "real", "Share of outcomes between P10 and P90; 0.8 is ideal."),
        Column("skill", "real", "1 less the error over the straight line's; above zero is better than the line."),
    ),
)

TABLES = (MODELS, ACCURACY)
