// The file that `rookery export` writes: JSON Lines, each with a `type`.

export const FORMAT = 'rookery-run';
export const VERSION = 1;

/** In a message, this prefix and the id of a `file` line replace that file's data. */
export const FILE_REFERENCE = 'file:';

/** The flags of `rookery run` that shape its agent, and that name nothing to load, start or connect to. */
export const PORTABLE_FLAGS = ['model', 'edits', 'shell', 'delegate', 'isolate', 'mode', 'maxRounds', 'verify'];
