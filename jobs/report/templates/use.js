// The charts of SOH by year in use, and of life against each condition that the lab varies.
if (byId("projection-charts")) showCharts("projection-charts", ...data.projections);
if (byId("effect-charts")) showCharts("effect-charts", ...data.effects);
