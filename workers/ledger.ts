import { parentPort, workerData } from 'node:worker_threads';
import { serveLedger } from '../src/ledger/service.js';

serveLedger(workerData.port, workerData.target, workerData.settings);
parentPort?.postMessage('loaded');
