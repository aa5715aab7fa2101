import {api} from './api.js';
import {h} from './dom.js';
import {plural, whole} from './format.js';
import {causes, empty, load} from './parts.js';

async function contents() {
  const found = await api('failures');
  if (found.total === 0) return h('.card', empty('No failures', 'A record that cannot be decoded, does not fit its table or fails in a policy would show here, with the reason.'));
  const scope = found.examined < found.total ? `The newest ${whole(found.examined)} of ${plural(found.total, 'failure')}` : plural(found.total, 'failure');
  return [h('p.muted', scope, ', by cause. Once the config is mended, ', h('code', 'streamer replay'), ' tries them again.'), causes(found, true)];
}

export function failures() {
  const body = h('.stack'), refresh = () => load(body, contents);
  refresh();
  return {element: h('.stack', h('.row', h('h1', 'Failures'), h('button.push', {onclick: refresh}, 'Refresh')), body)};
}
