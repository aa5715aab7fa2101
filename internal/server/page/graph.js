// The graph of sources, policies and tables.
import {h} from './dom.js';
import {most, plural, rate, short, sum} from './format.js';
import {link, named, policyLink} from './parts.js';

const heights = {source: 54, table: 54, policy: 30};
const widths = {source: 200, table: 200, policy: 250};
const margin = 22;

function sourceNode(source, {problems}) {
  const isDown = problems.some(p => p.source === source.name && !p.warning);
  const lag = source.partitions.length > 0 && 'lag ' + short(sum(source.partitions, 'lag_records'));
  return {
    kind: 'source', inputs: [], flow: source.records_per_second,
    element: h('.node.source.' + (isDown ? 'bad' : ''), {title: source.name}, h('b', named(source.name)),
      isDown ? h('span.toned', 'down') : h('span.rate', rate(source.records_per_second)), h('span', source.kind.replace('_', ' ')), h('span', lag)),
  };
}

const tableNode = table => ({
  kind: 'table', inputs: [],
  element: h('a.node.' + (table.stored ? '' : 'unstored'), {href: link('tables', table.name), title: table.name}, h('b', named(table.name)),
    h('span.rate', table.stored && rate(table.rows_per_second)), h('span', table.stored ? plural(table.rows, 'row') : 'not stored'), h('span')),
});

const policyNode = (policy, from) => ({
  kind: 'policy', inputs: [from], flow: policy.rows_per_second, isOff: !policy.enabled,
  element: h('a.node.policy.' + (policy.failures_per_second > 0 ? 'warn' : ''), {href: policyLink(policy), title: policy.query ?? policy.id},
    policy.name ? named(policy.name) : h('code', policy.query ?? 'policy'),
    !policy.enabled ? h('span', 'paused') : policy.failures_per_second > 0 ? h('span.toned', rate(policy.failures_per_second) + ' fail') : h('span.rate', rate(policy.rows_per_second))),
});

function connect(status) {
  const tables = new Map(status.tables.filter(t => t.configured).map(t => [t.name, tableNode(t)]));
  const sources = status.sources.map(source => {
    const node = sourceNode(source, status);
    source.tables.forEach(name => tables.get(name).inputs.push(node));
    return node;
  });
  const policies = status.policies.map(policy => {
    const node = policyNode(policy, tables.get(policy.source));
    tables.get(policy.table).inputs.push(node);
    return node;
  });
  return [...sources, ...tables.values(), ...policies];
}

// arrange gives each node its depth and its branches, the nodes that it is first to reach. It returns the roots.
function arrange(nodes) {
  const depth = node => {
    if (node.depth === undefined) {
      node.depth = 0; // a paused policy may close a cycle
      node.depth = Math.max(node.kind === 'table' ? 1 : 0, ...node.inputs.map(input => depth(input) + 1));
    }
    return node.depth;
  };
  const outputs = Map.groupBy(nodes.flatMap(to => to.inputs.map(from => ({from, to}))), edge => edge.from);
  const claim = node => {
    if (node.branches) return false;
    node.branches = [];
    node.branches = (outputs.get(node) ?? []).map(edge => edge.to).filter(claim);
    return true;
  };
  nodes.forEach(depth);
  return nodes.toSorted((a, b) => a.depth - b.depth).filter(claim);
}

// across gives each leaf a line of its own, and centres each other node on its first few branches.
function across(nodes, roots) {
  const gap = 52, pitch = 68;
  let lines = 0, x = margin;
  const visit = node => {
    const below = node.branches.map(visit), line = below.length ? Math.min((below[0] + below.at(-1)) / 2, below[0] + 2) : lines++;
    node.y = margin + heights.table / 2 + line * pitch;
    return line;
  };
  roots.forEach(visit);
  for (const [, column] of [...Map.groupBy(nodes, node => node.depth)].sort(([a], [b]) => a - b)) {
    column.forEach(node => Object.assign(node, {x, width: widths[node.kind]}));
    x += most(column, 'width') + gap;
  }
  const route = (from, to) => {
    const start = from.x + from.width, bend = to.x - gap / 2;
    return `M${start} ${from.y}H${Math.max(start, to.x - gap)}C${bend} ${from.y} ${bend} ${to.y} ${to.x} ${to.y}`;
  };
  return {width: x - gap + margin, height: 2 * margin + (lines - 1) * pitch + heights.table, route};
}

// downwards is an outline, for narrow windows.
function downwards(nodes, roots, room) {
  const indent = 20, gap = 10, edge = 12, width = Math.max(room, most(nodes, 'depth') * indent + widths.table + 2 * edge);
  let y = edge;
  const visit = node => {
    const x = edge + node.depth * indent;
    Object.assign(node, {x, y: y + heights[node.kind] / 2, width: width - x - edge});
    y += heights[node.kind] + gap;
    node.branches.forEach(visit);
  };
  roots.forEach(visit);
  return {width, height: y - gap + edge, route: (from, to) => `M${from.x + indent / 2} ${from.y}V${to.y}H${to.x}`};
}

function wire(from, to, route) {
  const carrier = to.kind === 'policy' ? to : from;
  return h('path.wire.' + (carrier.isOff ? 'off' : carrier.flow > 0 ? 'live' : ''), {d: route(from, to)});
}

// graph fits the width that it has room for, as far as it stays legible, and scrolls beyond that.
export function graph(status, room) {
  const nodes = connect(status), {width, height, route} = (room < 640 ? downwards : across)(nodes, arrange(nodes), room);
  for (const node of nodes) {
    const tall = heights[node.kind];
    Object.assign(node.element.style, {left: node.x + 'px', top: node.y - tall / 2 + 'px', width: node.width + 'px', height: tall + 'px'});
  }
  return h('.graph.scroll', {tabindex: 0}, h('.canvas', {style: {width: width + 'px', height: height + 'px', zoom: Math.max(Math.min(room / width, 1), 0.75)}},
    h('svg', {width, height, 'aria-hidden': true}, nodes.map(node => node.inputs.map(input => wire(input, node, route)))),
    nodes.map(node => node.element)));
}
