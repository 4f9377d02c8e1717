// The charts. Plotly reads markup in its labels, so no text from the lab is ever passed to it.
const data = JSON.parse(document.getElementById("data").textContent);
const BLUE = "#1f63c6", GREY = "#8793a1", RED = "#b92d2b", INK = "#1c2530";

function draw(id, traces, xTitle, yTitle, extra = {}) {
  const axis = (text) => ({ title: { text, standoff: 8 }, gridcolor: "#edf0f4", zeroline: false, automargin: true });
  const layout = {
    font: { family: "system-ui, sans-serif", size: 12, color: INK },
    margin: { t: 30, r: 10, b: 40, l: 50 },
    colorway: [BLUE, GREY, "#bcc5cf", "#d98e04", "#23804a"],
    legend: { orientation: "h", y: 1, yanchor: "bottom", traceorder: "normal" },
    showlegend: true,
    ...extra,
    xaxis: { ...axis(xTitle), ...extra.xaxis },
    yaxis: { ...axis(yTitle), ...extra.yaxis },
  };
  Plotly.react(id, traces, layout, { displayModeBar: false, responsive: true });
}

function level(y, text) {
  const label = { text, textposition: "start", yanchor: "bottom", font: { color: RED, size: 11 } };
  return { type: "line", xref: "paper", x0: 0, x1: 1, y0: y, y1: y, line: { color: RED, width: 1, dash: "dash" }, label };
}

function drawFade(cell) {
  const [measured, fan, previous] = JSON.parse(data.curves[cell.place]);
  const line = (name, x, y, style) => ({ name, x, y, mode: "lines", line: style });
  const traces = [];
  if (measured) traces.push({ name: "Measured", x: measured[0], y: measured[1], mode: "markers", marker: { size: 4, color: INK } });
  if (fan) {
    traces.push({ ...line("P10", fan[0], fan[1], { width: 0 }), showlegend: false });
    traces.push({ ...line("P10 to P90", fan[0], fan[3], { width: 0 }), fill: "tonexty", fillcolor: "rgba(31,99,198,0.18)" });
    traces.push(line("Median forecast", fan[0], fan[2], { color: BLUE, width: 2.5 }));
  }
  if (previous) traces.push(line("Previous forecast", previous[0], previous[1], { color: "#d98e04", dash: "dot" }));
  const extra = { shapes: [level(cell.eol_soh, "End of life")], hovermode: "x", yaxis: { tickformat: ".0%", hoverformat: ".1%" } };
  draw("fade", traces, "Cycle", "State of health", extra);
}

function drawAccuracy() {
  const soh = data.scores.filter((score) => score.measure === "soh");
  const bars = (scores, value) =>
    [...new Set(scores.map((score) => score.method))].map((method) => {
      const own = scores.filter((score) => score.method === method);
      return { type: "bar", name: method.replaceAll("_", " "), x: own.map(horizon), y: own.map((score) => score[value]) };
    });
  const horizon = (score) => (score.horizon_cycles === null ? "RUL" : String(score.horizon_cycles));
  const tested = (scores) => scores.filter((score) => score.source === "backtest");
  const xaxis = { type: "category" };
  draw("errors", bars(tested(soh), "error"), "Cycles ahead", "Back-test error, SOH points", { xaxis });
  const shares = { xaxis, shapes: [level(0.8, "")], yaxis: { tickformat: ".0%", range: [0, 1] } };
  draw("coverage", bars(tested(data.scores), "coverage"), "Cycles ahead", "Outcomes in the 80 % band", shares);
  const loss = (name, column) => ({ name, x: data.loss.map((point) => point[0]), y: data.loss.map((point) => point[column]) });
  draw("loss", [loss("Training cells", 1), loss("Held-out cells", 2)], "Step", "Loss");
}

if (document.getElementById("accuracy")) drawAccuracy();
