// The files in this folder are compiled against the built package by `npm run check`, and never run.

type Same<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;

/** `typeOf(value).is<T>(true)` compiles only if the type is `T` itself, so neither `any` nor `never` can pass for it. */
export declare function typeOf<Actual>(value: Actual): { is<Expected>(same: Same<Actual, Expected>): true };

declare const parsed: ReturnType<typeof JSON.parse>;
// @ts-expect-error `any` is not `string`
typeOf(parsed).is<string>(true);
// @ts-expect-error nor is it `unknown`
typeOf(parsed).is<unknown>(true);
