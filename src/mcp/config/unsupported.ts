/** An entry that is right for another client, but that Rookery cannot run as it is written. It costs the file no other server. */
export class Unsupported extends Error {}
