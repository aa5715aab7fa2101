import {api} from './api.js';
import {fill, h, patch} from './dom.js';
import {amount, duration, moment, plural} from './format.js';
import {alert, card, empty, grid, loading, trouble} from './parts.js';

const tones = {succeeded: 'good', failed: 'bad', running: 'warn'};

const subject = run => run.file ?? (run.window_start ? `${moment(run.window_start)} to ${moment(run.window_end)}`
  : Object.entries(run.params ?? {}).map(pair => pair.join('=')).join(', '));

const runsCard = runs => card('Runs', 'newest first', runs.length === 0 ? empty('No runs yet', 'Each attempt shows here, whichever instance makes it.') : grid(runs, [
  ['Status', r => h('span.pill.' + (tones[r.status] ?? ''), r.status)], ['Job', r => [r.job, r.attempt > 1 && h('span.muted', ` attempt ${r.attempt}`)]],
  ['Trigger', r => r.trigger], ['For', subject], ['Started', r => r.started && moment(r.started)], ['Took', r => r.started && duration(r.seconds), 'number'],
  ['Rows', r => amount(r.rows), 'number'], ['Exported', r => amount(r.exported), 'number'], ['Error', r => r.error && h('code.bad.toned', r.error), 'wrap'],
]));

const jobsCard = (all, ask) => card('Triggers', plural(all.length, 'job'), grid(all, [
  ['Job', j => [h('b', j.job), h('.muted', j.description)], 'wrap'], ['Trigger', j => j.trigger],
  ['Next', j => !j.enabled ? h('span.count', 'paused') : j.next ? moment(j.next) : '–'], ['Pending', j => amount(j.pending), 'number'],
  ['Rows too late', j => amount(j.too_late_rows), 'number'], ...ask ? [['', j => h('button', {onclick: () => ask(j)}, 'Run…'), 'number']] : [],
]));

function runForm(job, into, onQueued) {
  const params = Object.entries(job.params).map(([name, fallback]) => [name, h('input', {placeholder: fallback, required: fallback === null})]);
  const needed = {window: ['window', 'The window’s start, such as 2027-01-02T03:00:00Z'], storage: ['file', 'The file, within the folder']}[job.kind];
  const target = h('input', {required: true}), problem = h('.slot');
  async function onsubmit(event) {
    event.preventDefault();
    const body = {params: Object.fromEntries(params.filter(([, input]) => input.value).map(([name, input]) => [name, input.value]))};
    if (needed) body[needed[0]] = target.value;
    const button = event.target.querySelector('.primary');
    button.disabled = true;
    try {
      await api(`jobs/${encodeURIComponent(job.job)}/run`, {body});
      fill(into, alert('good', `A run of ${job.job} is queued`));
      onQueued();
    } catch (error) {
      fill(problem, trouble(error, 'The run was not queued'));
      button.disabled = false;
    }
  }
  return h('form.card.stack.padded', {onsubmit}, h('h2', 'Run ' + job.job),
    h('.row', needed && h('label', needed[1], target), params.map(([name, input]) => h('label', name, input))),
    h('.row', h('button.primary', 'Queue the run'), h('button', {type: 'button', onclick: () => fill(into)}, 'Cancel')), problem);
}

export function jobs(status) {
  const form = h('.slot'), body = h('.stack', loading());
  let shownCursor, shownAt, isLoading = false;
  const ask = status.may.run_jobs && (job => fill(form, runForm(job, form, refresh)));
  async function contents() {
    const {jobs: all} = await api('jobs');
    if (all.length === 0) return h('.card', empty('No jobs', 'Roll-ups, exports and reloads go under ', h('code', 'jobs:'), ' in the config. They run on a schedule, for each window, for each file or by hand.'));
    const {runs} = await api('jobs/runs?limit=50');
    return [jobsCard(all, ask), !ask && h('p.muted', 'Starting a run from here takes a token with ', h('code', 'role: admin'), '.'), runsCard(runs)];
  }
  async function refresh() {
    isLoading = true;
    patch(body, await contents().catch(trouble));
    [isLoading, shownAt] = [false, Date.now()];
  }
  return {
    element: h('.stack', h('h1', 'Jobs'), form, body),
    update({cursor}) {
      if (isLoading || cursor === shownCursor && Date.now() - shownAt < 10_000) return;
      shownCursor = cursor;
      refresh();
    },
  };
}
