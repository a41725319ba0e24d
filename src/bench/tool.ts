// The job's tool. It is a file of the build too, for `toolsFrom` to run on tool threads.
import { tool } from '../tools/tool.js';
import { TOOL, type WorkArgs, work } from './job.js';

export const workTool = tool({ ...TOOL, execute: (args) => work(args as unknown as WorkArgs) });
