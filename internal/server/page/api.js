// The token lasts as long as the tab.
export const token = {
  get: () => sessionStorage.getItem('streamer.token'),
  set: text => text ? sessionStorage.setItem('streamer.token', text) : sessionStorage.removeItem('streamer.token'),
};

// A record's number that JavaScript would round keeps its digits.
const exactly = (_, value, context) =>
  typeof value === 'number' && JSON.rawJSON && String(value) !== context.source ? JSON.rawJSON(context.source) : value;

// api posts if there is a body. Its errors have the HTTP status, unless there was no answer.
export async function api(path, {body, hasRows, within = 30_000} = {}) {
  const response = await fetch('v1/' + path, {
    method: body ? 'POST' : 'GET',
    body: body && JSON.stringify(body),
    headers: token.get() ? {Authorization: 'Bearer ' + token.get()} : {},
    signal: within ? AbortSignal.timeout(within) : undefined,
  });
  const text = await response.text();
  const isJSON = response.headers.get('Content-Type') === 'application/json';
  if (response.ok && isJSON) return JSON.parse(text, hasRows ? exactly : undefined);
  throw Object.assign(new Error(isJSON ? JSON.parse(text).error : `The answer was HTTP ${response.status}.`), {status: response.status});
}
