/** What files can leave open about a workload. */
export type Aspect = 'services' | 'names' | 'ports' | 'redirection' | 'annotations' | 'podSpec' | 'entries';

/** Something that was not seen. A finding that it could explain is at most a warning. */
export interface Doubt {
  /** A sentence, to follow the finding's message. */
  readonly why: string;
  /** What it leaves open. Default: anything. */
  readonly about?: readonly Aspect[];
  /** It could hold more objects, but not correct those that were seen. */
  readonly onlyAdds?: boolean;
}
