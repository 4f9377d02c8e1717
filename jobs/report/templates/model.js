// Each model's charts: its error beside the baselines', and its loss in training.

/** Return the chart of the back-test's SOH error against the horizon, with a line for each method. */
function errorChart(scores) {
  const tested = scores.filter((score) => score.source === "backtest" && score.measure === "soh");
  const series = [...Map.groupBy(tested, (score) => score.method)].map(([method, methodScores], index) => ({
    name: method.replace("_without_signals", ", on capacity alone").replaceAll("_", " "),
    colour: COLOURS[index % COLOURS.length],
    x: methodScores.map((score) => score.horizon_cycles),
    y: methodScores.map((score) => score.error),
  }));
  const x = axis("Cycles ahead", (cycles) => `${counted(cycles, "cycle")} ahead`);
  return { title: "Back-test error of SOH", x, y: axis("SOH points", (error) => `${error.toFixed(2)} points`), series };
}

/** Return the chart of a loss curve, whose points are [step, loss on training cells, loss on held-out cells]. */
function lossChart(loss) {
  const series = ["Training cells", "Held-out cells"].map((name, index) => {
    const lossColumn = index + 1;
    const points = loss.filter((point) => isKnown(point[lossColumn]));
    return {
      name,
      colour: COLOURS[index],
      x: points.map((point) => point[0]),
      y: points.map((point) => point[lossColumn]),
    };
  });
  return { title: "Loss in training", x: axis("Step", (step) => `step ${formatWhole(step)}`), y: axis("Loss"), series };
}

for (const [name, { scores, loss }] of Object.entries(data.models)) {
  showCharts(`${name}-charts`, errorChart(scores), lossChart(loss));
}
