import {empty} from './parts.js';
export function jobs() { return {element: empty('No jobs')}; }
