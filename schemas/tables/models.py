"""The tables that say which models there are and how good they are."""

from fadecast.schemas.contract import Column, Table

FADE = "fade"
MODEL_NAME = Column("model_name", "text", "Which model: `fade` or `state`. Null means `fade`.")

MODELS = Table(
    "models",
    "One row per model trained.",
    (
        Column("model_version", "integer", "The model's number, which also names its folder.", required=True),
        Column("run_id", "text", "The run that trained it.", required=True),
        Column("run_date", "date", "That run's date. The model saw no later cycle.", required=True),
        Column(
            "method",
            "text",
            "For the fade model, `prior` or the network that was tuned. For the state model, `lstm` or `circuit`.",
            required=True,
        ),
        Column("is_current", "boolean", "Whether its `model_name` forecasts with it now.", required=True),
        Column("promoted", "boolean", "Whether it has ever been the current model.", required=True),
        Column("backfill", "boolean", "Whether a backfill trained it, for that run alone.", required=True),
        Column("reason", "text", "Why it was or was not promoted.", required=True),
        Column("cells", "integer", "Cells trained on."),
        Column("finished_cells", "integer", "Those among them whose life had ended."),
        Column("soh_error_points", "real", "Backtest error of SOH, over the horizons of `accuracy`.", "SOH points"),
        Column("life_error_pct", "real", "Backtest error of RUL, as a share of each cell's life.", "%"),
        Column("workers", "integer", "Training workers."),
        Column("resumed_from_step", "integer", "The checkpoint that training resumed from; 0 if it ran through."),
        Column("loss_curve", "text", "A JSON list of [step, training loss, held-out loss]."),
        Column("settings", "text", "The [model] and [train] settings, as JSON."),
        Column(
            "fingerprint",
            "text",
            "A hash of the data, settings and code; a later run with the same hash reuses the model.",
        ),
        MODEL_NAME,
        Column("is_pinned", "boolean", "Whether it was promoted by hand, and stays current until it is unpinned."),
    ),
    key=("model_version",),
)

ACCURACY = Table(
    "accuracy",
    "Forecast errors: one row per source, model, method, cohort, measure and horizon.",
    (
        Column(
            "source",
            "text",
            "`backtest`, out of fold, or `realised`: past forecasts scored against later data.",
            required=True,
        ),
        Column("model_version", "integer", "The model tested; null for `realised`, which pools all published."),
        Column(
            "method",
            "text",
            "The `prior`, a network, a baseline, `reigning` (the current model at the time), or `published`.",
            required=True,
        ),
        Column("cohort", "text", "`all` cells, or a chemistry.", required=True),
        Column(
            "measure",
            "text",
            "`soh` in points, `rul` in % of life, `voltage` in mV, or `temperature` in K.",
            required=True,
        ),
        Column("horizon_cycles", "integer", "How far ahead, for `soh`.", "cycles"),
        Column("cells", "integer", "Cells scored. Each weighs the same.", required=True),
        Column("error", "real", "Mean absolute error of the median forecast."),
        Column("bias", "real", "Mean error. Positive means too optimistic."),
        Column("coverage", "real", "Share of outcomes between P10 and P90; 0.8 is ideal."),
        Column("skill", "real", "1 minus the ratio of the error to the best baseline's. Positive beats the baselines."),
        MODEL_NAME,
    ),
)

TABLES = (MODELS, ACCURACY)
