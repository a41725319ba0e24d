// A module for `toolsFrom`, so that the work is done on tool threads.
import { tool } from '../../tools/tool.js';
import { TOOL, type WorkArgs, work } from '../job.js';

export const workTool = tool({ ...TOOL, execute: (args) => work(args as unknown as WorkArgs) });
