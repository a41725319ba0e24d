import { serveHost } from '../src/engine/host.js';

export default serveHost;
