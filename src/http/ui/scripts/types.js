// The JSON that the page reads. Only the type checker loads this file.

/**
 * @typedef {"down" | "cannot_tell" | "failing_open" | "failing_over" | "degraded" | "warning" | "resting" | "empty"
 *   | "stale" | "healthy"} Condition
 * @typedef {"failing" | "warning" | "resting" | "healthy" | "apart"} Fitness
 * @typedef {{Failing: number, Warning: number, Resting: number, Healthy: number}} Counts
 * @typedef {{Total: number, Offset: number, Limit: number}} Extent
 * @typedef {{Name: string, Path: string}} Link
 */

/**
 * @template Row
 * @typedef {Extent & {Rows: Row[]}} Paged
 */

/** `/ui/services`
 * @typedef {{Path: string, Name: string, Place: string, Condition: Condition, Counts: Counts, Stale: boolean,
 *   Reason: ?string, FoundBy: ?string}} ServiceRow
 * @typedef {Link & {Address: ?string, Datacenter: ?string}} NodeRow
 * @typedef {Extent & {Services: ServiceRow[], Conditions: Partial<Record<Condition, number>>, Nodes: Paged<NodeRow>,
 *   Path: ?string, NearMisses: string[]}} Matches
 */

/** `/ui/detail`
 * @typedef {{CheckID: string, Name: string, Status: "passing" | "warning" | "critical", Output: string}} Check
 * @typedef {{Served: boolean, Fitness: Fitness, Reason: string, NodePath: string, Datacenter: ?string, Address: string,
 *   Port: number, Source: string, Zone?: string, Node: {Node: string}, Service: {ID: string, Tags: string[]},
 *   Checks: Check[]}} Instance
 * @typedef {{Zone: ?string, Condition: Condition, Counts: Counts}} Zone
 * @typedef {{Condition: ?Condition, Instances: Paged<Instance>, Others: number, Zones: Zone[], Tags: Paged<Link>,
 *   Names: [string, string][], PathWithFailover: ?string, PathOfService: ?string}} Service
 * @typedef {{Service: string, Path: string, ID: string, Address: ?string, Port: number, Tags: string[],
 *   Fitness: Fitness, Served: ?boolean, Reason: ?string, Checks: Check[]}} Hosted
 * @typedef {{Address: string, Datacenter: string, TaggedAddresses: Record<string, string>,
 *   Meta: Record<string, string>, Checks: ?Check[], Instances: ?Paged<Hosted>}} NodeDetail
 * @typedef {{Key: string, Value: unknown, SetBy: string}} PolicyKey
 * @typedef {{Title: string, Key: ?string, DomainInternal: ?string, Summary: string, Stale: boolean,
 *   Outcome: "found" | "empty" | "unknown" | "cannot_tell", AgeSeconds: ?number, Steps: string[], Notes: string[],
 *   NearMisses: string[], Policy: PolicyKey[], Service: ?Service, Node: ?NodeDetail, Children: ?Paged<Link>,
 *   Addresses: string[]}} Detail
 */

/** `/status` and `/misses`
 * @typedef {{Name: string, State: "syncing" | "live" | "stale" | "failed", AgeSeconds: ?number, Error: ?string}} Part
 * @typedef {Part & {Address: ?string, Services: number, Instances: number, Partial: boolean, Parts: Part[],
 *   Warnings: string[]}} Source
 * @typedef {{Service: string, Namespace: string, Datacenter: ?string, Instance: string, Matches: number, Since: string,
 *   Until: string, Reason: string, By: ?string}} Drain
 * @typedef {{Version: string, Datacenter: ?string, StartedAt: string, Sources: Source[], Drains: Drain[],
 *   Problems: {Topic: string, Subject: string, Message: string}[], Followers: {Address: ?string, Since: string}[],
 *   LastReload: ?{Time: string, Error: ?string}, XdsClients: unknown[]}} Status
 * @typedef {{Name: string, Count: number, Clients: string[]}} Miss
 */

/** `/history` and `/usage`
 * @typedef {{ID: string, Node: string, Address: string, Port: number}} Served
 * @typedef {Served & {Time: string, Change: "added" | "removed", Name: string, Reason: string}} Change
 * @typedef {{From: string, To: string, Reason: string}} Gap
 * @typedef {{Since: string, Before: Served[], Changes: Change[], Gaps: Gap[], Truncated: boolean}} History
 * @typedef {{Time: string, Instances: Served[]}} Moment
 * @typedef {{Count: number, Dns: number, Http: number, Xds: number, Watchers: number, LastAsked: ?string,
 *   Clients: string[], LastAskedBy: Record<string, string>, WatchingSince: string}} Usage
 */

export {};
