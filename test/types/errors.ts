// An error's `code` lists Rookery's own, and takes any other string.
import { type ErrorCode, type ErrorInfo, type ItemResult, type JobResult, type Result, RookeryError } from 'rookery';
import { typeOf } from './exactly.js';

declare const results: [Result, ItemResult, JobResult];
declare const info: ErrorInfo;
declare const anything: string;

const error = new RookeryError(anything, '');
typeOf(error.code).is<ErrorCode>(true);
typeOf(info.code).is<ErrorCode | undefined>(true);
for (const result of results) if (result.error) typeOf(result.error.code).is<ErrorCode>(true);

// Were the type only `string`, there would be nothing to extract, and nothing for an editor to offer.
'invalid_file' satisfies Extract<ErrorCode, 'invalid_file'>;
// @ts-expect-error it is not one of Rookery's
'ENOENT' satisfies Extract<ErrorCode, 'ENOENT'>;

'ENOENT' satisfies ErrorCode;
error.code satisfies string;
// @ts-expect-error a code is a string
new RookeryError(404, '');
