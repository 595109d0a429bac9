import { type EdgeLabel, Graph, type GraphLabel, layout, type NodeLabel } from "@dagrejs/dagre";

export interface GraphDiagram {
  shapes: { key: string; name: string; caption: string; kind: string; state: string; handled: boolean }[];
  arrows: { from: string; to: string; label: string; attack: boolean }[];
  omitted: number;
}

const NAME_CHARACTER_WIDTH = 8;
const CAPTION_CHARACTER_WIDTH = 6;
const BOX_HEIGHT = 44;

function escapeXml(text: string): string {
  return text.replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
}

function computeLayout({ shapes, arrows }: GraphDiagram, rankdir: "TB" | "LR") {
  const graph = new Graph<GraphLabel, NodeLabel, EdgeLabel>({ multigraph: true });
  const [ranksep, nodesep] = rankdir === "TB" ? [80, 10] : [24, 28];
  graph.setGraph({ rankdir, ranksep, nodesep, edgesep: 6, marginx: 4, marginy: 4 });
  for (const { key, name, caption } of shapes) {
    const width = Math.max(name.length * NAME_CHARACTER_WIDTH, caption.length * CAPTION_CHARACTER_WIDTH) + 20;
    graph.setNode(key, { width, height: BOX_HEIGHT });
  }
  for (const [index, { from, to, label }] of arrows.entries()) {
    graph.setEdge(from, to, { width: label.length * CAPTION_CHARACTER_WIDTH, height: 14, labelpos: "c" }, String(index));
  }
  layout(graph);
  return graph;
}

/** The graph as SVG, in whichever direction is narrower, since it is shown in a column. */
export function renderSvg(diagram: GraphDiagram): string {
  const { shapes, arrows } = diagram;
  const [vertical, horizontal] = [computeLayout(diagram, "TB"), computeLayout(diagram, "LR")];
  const graph = (horizontal.graph().width ?? 0) < (vertical.graph().width ?? 0) ? horizontal : vertical;

  const lines = arrows.map(({ from, to, label, attack }, index) => {
    const { points = [], x = 0, y = 0, width = 0 } = graph.edge(from, to, String(index));
    const path = points.map((point) => `${point.x},${point.y}`).join(" ");
    return `<polyline class="${attack ? "attack" : ""}" points="${path}"/>
      <rect class="label" x="${x - width / 2}" y="${y - 8}" width="${width}" height="16"/>
      <text x="${x}" y="${y + 4}">${escapeXml(label)}</text>`;
  });
  const boxes = shapes.map(({ key, name, caption, kind, state, handled }) => {
    const { x = 0, y = 0, width } = graph.node(key);
    return `<rect class="${handled ? "handled" : escapeXml(state)}" x="${x - width / 2}" y="${y - BOX_HEIGHT / 2}"
        width="${width}" height="${BOX_HEIGHT}" rx="${kind === "machine" ? 2 : 14}"/>
      <text class="name" x="${x}" y="${y - 3}">${escapeXml(name)}</text>
      <text x="${x}" y="${y + 13}">${escapeXml(caption)}</text>`;
  });
  const { width = 0, height = 0 } = graph.graph();
  return `<svg role="img" aria-label="Incident graph" width="${width}" viewBox="0 0 ${width} ${height}">
    <marker id="head" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="8" markerHeight="8" orient="auto">
      <path d="M0 0L8 4L0 8z"/>
    </marker>${lines.join("")}${boxes.join("")}</svg>`;
}
