// The sources, and keyway itself.

/** @import { Content } from "../dom.js" */
/** @import { Part, Source, Status } from "../types.js" */
/** @import { Tone } from "../words.js" */
import { html } from "../dom.js";
import { ago, counted, duration, number } from "../words.js";
import { aside, badge, code, facts, moment, notice, section, table } from "./shared.js";

const MOST_PARTS = 5;
const MOST_FOLLOWERS = 20;

/** @type {(source: Source) => boolean} */
export const isWell = (source) => source.State === "live" && !source.Partial && source.Parts.length === 0;

/** @type {(part: Part | Source) => [Tone, string]} */
export function standing(part) {
  if (part.State === "stale") return ["warn", `stale for ${duration(part.AgeSeconds ?? 0)}`];
  if (part.State !== "live") return [part.State === "failed" ? "bad" : "warn", part.State];
  return "Parts" in part && !isWell(part) ? ["warn", "partly live"] : ["good", "live"];
}

/** Each source and part that is not live, and each other problem.
 * @type {(status: Status) => Content} */
export function troubles({ Sources, Problems }) {
  /** @type {(name: string, part: Part) => Element} */
  const trouble = (name, part) => {
    const [tone, state] = standing(part);
    const what = part.State === "failed" ? `${name} has failed` : `${name} is ${state}`;
    return notice(tone, html("strong", {}, what), part.Error && `: ${part.Error}`);
  };
  const ofSources = Sources.filter((source) => !isWell(source)).map(({ Name, Parts, ...source }) => [
    Parts.length === 0 && trouble(`Source ${Name}`, { Name, ...source }),
    Parts.length > 0 && source.State !== "live" && trouble(`Source ${Name}`, { Name, ...source, Error: null }),
    Parts.slice(0, MOST_PARTS).map((part) => trouble(`In source ${Name}, ${part.Name}`, part)),
    Parts.length > MOST_PARTS && notice("warn", `And ${counted(Parts.length - MOST_PARTS, "more part")} of ${Name}.`),
  ]);
  const others = Problems.map(({ Topic, Subject, Message }) =>
    notice("warn", html("strong", {}, `Problem with ${Topic} ${Subject}`), `: ${Message}`),
  );
  return html("div", { id: "troubles", "data-key": "troubles" }, ofSources, others);
}

/** @type {(status: Status) => Element} */
export const sourceTable = ({ Sources }) =>
  section(
    "all-sources",
    "Sources",
    table(
      [
        ["State", "state"],
        ["Source", "name"],
        ["Holds", "reason"],
      ],
      Sources,
      (source) => source.Name,
      (source) => [
        badge(standing(source)[0], source.State),
        [source.Name, source.Address && aside(code(source.Address))],
        [
          source.AgeSeconds === null && source.Services === 0
            ? "No data"
            : `${counted(source.Services, "service")}, ${counted(source.Instances, "instance")}`,
          source.Error && aside(source.Error),
          source.Warnings.map((warning) => aside(warning)),
        ],
      ],
    ),
  );

/** @type {(status: Status) => Element} */
export function server({ Version, Datacenter, StartedAt, LastReload, Followers, XdsClients }) {
  const followers = Followers.slice(0, MOST_FOLLOWERS).map(({ Address, Since }) =>
    aside(code(Address ?? "unix socket"), " since ", moment(Since)),
  );
  const reload = LastReload && [moment(LastReload.Time), LastReload.Error ? `, failed: ${LastReload.Error}` : ""];
  return section(
    "server",
    "This keyway",
    facts([
      ["Version", Version],
      ["Datacenter", Datacenter],
      ["Started", [moment(StartedAt), `, ${ago(StartedAt)}`]],
      ["Last reload", reload],
      ["Followers", Followers.length > 0 && [number(Followers.length), followers]],
      ["xDS streams", XdsClients.length > 0 && number(XdsClients.length)],
    ]),
  );
}
