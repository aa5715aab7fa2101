import {chart} from './chart.js';
import {h, patch} from './dom.js';
import {amount, bytes, duration, moment, most, plural, rate, short, sum, whole} from './format.js';
import {graph} from './graph.js';
import {card, empty, figure, grid, named, policyLink} from './parts.js';

// A record waits for its batch to be cut, so lag is only a worry well past the batch's age.
export const isBehind = source => most(source.partitions, 'lag_seconds') > 2 * source.max_age_seconds + 30;

const partitionsOf = ({sources}) => sources.flatMap(source => source.partitions.map(p => ({...p, source: source.name})));

function figures(status) {
  const {sources, tables} = status, partitions = partitionsOf(status);
  const failures = tables.find(t => t.name === '_failures'), stored = tables.filter(t => t.stored && t !== failures);
  return [
    figure('Reading', amount(sum(sources, 'records_per_second')), 'records/s', `${bytes(sum(sources, 'bytes_per_second'))}/s from ${plural(sources.length, 'source')}`),
    partitions.length === 0 ? figure('Lag', '–', '', 'no partitions are assigned here')
      : figure('Lag', duration(most(partitions, 'lag_seconds')), '', plural(sum(partitions, 'lag_records'), 'record') + ' to commit', sources.some(isBehind) ? 'warn' : ''),
    figure('In the lake', amount(sum(stored, 'rows')), 'rows', `${bytes(sum(stored, 'bytes'))} in ${plural(stored.length, 'table')}`),
    figure('Failures', amount(failures.rows), failures.rows === 1 ? 'row' : 'rows',
      failures.rows_per_second > 0 ? rate(failures.rows_per_second) + ' now' : 'none just now', failures.rows_per_second > 0 ? 'warn' : ''),
  ];
}

function partitionsCard(status) {
  const partitions = partitionsOf(status);
  return card('Partitions', 'that this instance reads', partitions.length === 0
    ? empty('No partitions', 'They show here once the consumer group gives some to this instance.')
    : grid(partitions, [
      ['Source', p => p.source], ['Partition', p => `${p.topic}/${p.partition}`], ['Committed', p => whole(p.position), 'number'],
      ['Lag', p => whole(p.lag_records), 'number'], ['Oldest', p => duration(p.lag_seconds), 'number'],
    ]));
}

const policiesCard = ({policies}) => card('Policies', 'since this instance started', policies.length === 0
  ? empty('No policies', 'A policy derives one table from another. ', h('a', {href: '#/playground'}, 'Draft one in the playground.'))
  : grid(policies, [
    ['Policy', p => h('a', {href: policyLink(p)}, named(p.id.replace('->', '→')))], ['Rows', p => whole(p.rows), 'number'],
    ['Failures', p => h(p.failures ? 'span.warn.toned' : 'span', whole(p.failures)), 'number'], ['Time', p => duration(p.seconds), 'number'],
  ]));

export function overview() {
  const top = h('.card.figures'), flow = h(''), details = h('.halves'), mended = h('.slot');
  const charts = [
    chart('Throughput', 'throughput', [
      {label: 'records', key: 'records_per_second', axis: short, format: n => amount(n) + ' records/s'},
      {label: 'bytes', key: 'bytes_per_second', axis: bytes, format: n => bytes(n) + '/s', base: 1024},
    ]),
    chart('Lag', 'lag', [
      {label: 'records', key: 'lag_records', axis: short, format: n => plural(n, 'record')},
      {label: 'time', key: 'lag_seconds', axis: duration, format: duration},
    ]),
  ];
  return {
    element: h('.stack', top, flow, h('.halves', charts.map(c => c.element)), details, mended),
    update(status) {
      const {config} = status, borders = 2;
      patch(top, figures(status));
      patch(flow, card('Flow', 'rates over the last 10 s', status.tables.some(t => t.configured)
        ? graph(status, flow.clientWidth - borders) : empty('Nothing flows yet', 'Add a source and a table to the config, and save it. They show here at once.')));
      charts.forEach(c => c.update(status.history));
      patch(details, partitionsCard(status), policiesCard(status));
      patch(mended, config.error && !config.refused && card('Last config error', `${moment(config.error_at)}, since mended`, h('.inset', h('pre', config.error))));
    },
  };
}
