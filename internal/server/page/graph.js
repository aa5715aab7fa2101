// The graph of sources, policies and tables, laid out left to right.
import {h} from './dom.js';
import {most, plural, rate, short, sum} from './format.js';
import {link, policyLink} from './parts.js';

const heights = {source: 54, table: 54, policy: 30};
const widths = {source: 200, table: 200, policy: 150};
const gap = 56, pitch = 68, margin = 22;

function sourceNode(source, {problems}) {
  const isDown = problems.some(p => p.source === source.name && !p.warning);
  const lag = source.partitions.length > 0 && 'lag ' + short(sum(source.partitions, 'lag_records'));
  return {
    kind: 'source', inputs: [], flow: source.records_per_second,
    element: h('.node.source.' + (isDown ? 'bad' : ''), {title: source.name}, h('b', source.name),
      isDown ? h('span.toned', 'down') : h('span.rate', rate(source.records_per_second)), h('span', source.kind.replace('_', ' ')), h('span', lag)),
  };
}

const tableNode = table => ({
  kind: 'table', inputs: [],
  element: h('a.node.' + (table.stored ? '' : 'unstored'), {href: link('tables', table.name), title: table.name}, h('b', table.name),
    h('span.rate', table.stored && rate(table.rows_per_second)), h('span', table.stored ? plural(table.rows, 'row') : 'not stored'), h('span')),
});

const policyNode = (policy, from) => ({
  kind: 'policy', inputs: [from], flow: policy.rows_per_second, isOff: !policy.enabled,
  element: h('a.node.policy.' + (policy.failures_per_second > 0 ? 'warn' : ''), {href: policyLink(policy), title: policy.query ?? policy.id},
    h('span', policy.name ?? 'policy'),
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

// place gives each leaf a line of its own, and centres each other node on the nodes that it is first to reach.
function place(nodes) {
  const depth = node => {
    if (node.depth === undefined) {
      node.depth = 0; // a paused policy may close a cycle
      node.depth = Math.max(node.kind === 'table' ? 1 : 0, ...node.inputs.map(input => depth(input) + 1));
    }
    return node.depth;
  };
  nodes.forEach(node => { node.outputs = []; });
  nodes.forEach(node => node.inputs.forEach(input => input.outputs.push(node)));
  let lines = 0;
  const visit = node => {
    node.line = -1;
    const below = node.outputs.flatMap(next => next.line === undefined ? [visit(next)] : []);
    return node.line = below.length ? (below[0] + below[Math.min(below.length, 7) - 1]) / 2 : lines++;
  };
  nodes.toSorted((a, b) => depth(a) - depth(b)).forEach(node => node.line === undefined && visit(node));
  let x = margin;
  for (let column = 0; column <= most(nodes, 'depth'); column++) {
    const members = nodes.filter(node => depth(node) === column);
    members.forEach(node => Object.assign(node, {x, y: margin + heights.table / 2 + node.line * pitch, width: widths[node.kind]}));
    if (members.length) x += most(members, 'width') + gap;
  }
  return {width: x - gap + margin, height: 2 * margin + (lines - 1) * pitch + heights.table};
}

function wire(from, to) {
  const start = from.x + from.width, bend = to.x - gap / 2, carrier = to.kind === 'policy' ? to : from;
  return h('path.wire.' + (carrier.isOff ? 'off' : carrier.flow > 0 ? 'live' : ''),
    {d: `M${start} ${from.y}H${Math.max(start, to.x - gap)}C${bend} ${from.y} ${bend} ${to.y} ${to.x} ${to.y}`});
}

export function graph(status) {
  const nodes = connect(status), {width, height} = place(nodes);
  for (const {element, x, y, kind} of nodes) {
    Object.assign(element.style, {left: x + 'px', top: y - heights[kind] / 2 + 'px', width: widths[kind] + 'px', height: heights[kind] + 'px'});
  }
  return h('.graph.scroll', {tabindex: 0}, h('.canvas', {style: {width: width + 'px', height: height + 'px'}},
    h('svg', {width, height, 'aria-hidden': true}, nodes.map(node => node.inputs.map(input => wire(input, node)))),
    nodes.map(node => node.element)));
}
