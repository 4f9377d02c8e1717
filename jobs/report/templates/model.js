// Each model's charts: its error beside the baselines', and its loss in training.
function errorChart(scores) {
  const tested = scores.filter((score) => score.source === "backtest" && score.measure === "soh");
  const series = [...Map.groupBy(tested, (score) => score.method)].map(([method, own], place) => ({
    name: method.replace("_without_signals", ", on capacity alone").replaceAll("_", " "), colour: COLOURS[place % COLOURS.length],
    x: own.map((score) => score.horizon_cycles), y: own.map((score) => score.error),
  }));
  const x = axis("Cycles ahead", (cycles) => `${counted(cycles, "cycle")} ahead`);
  return { title: "Back-test error of SOH", x, y: axis("SOH points", (error) => `${error.toFixed(2)} points`), series };
}

function lossChart(loss) {
  const series = ["Training cells", "Held-out cells"].map((name, place) => {
    const points = loss.filter((point) => isKnown(point[place + 1]));
    return { name, colour: COLOURS[place], x: points.map((point) => point[0]), y: points.map((point) => point[place + 1]) };
  });
  return { title: "Loss in training", x: axis("Step", (step) => `step ${whole(step)}`), y: axis("Loss"), series };
}

for (const [name, { scores, loss }] of Object.entries(data.models)) showCharts(`${name}-charts`, errorChart(scores), lossChart(loss));
