// Runs on Node's thread for module hooks.
import type { ResolveHook } from 'node:module';
import { withTrueFormat } from '../src/tools/format.js';

export const resolve: ResolveHook = async (specifier, context, next) => withTrueFormat(await next(specifier, context));
