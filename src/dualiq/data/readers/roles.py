"""Which of a table's columns play which role."""

import re
from collections import Counter
from collections.abc import Sequence

from dualiq.data.labelling import is_intervention
from dualiq.data.log import ReadOptions
from dualiq.data.names import matches, plain
from dualiq.errors import DualiqError, unknown

NO_OBSERVATIONS = "no column looks like an observation"
_STATE = "state_features?|observations?|obs|states?"
# Roles of several columns: a stem, alone or followed by a number or a name.
_STEMS = {
    "next_observations": rf"(?:next|new)_?(?:{_STATE})|(?:{_STATE})(?:_.+)?_next",
    "observations": rf"{_STATE}|[os](?=_?\d+$)",
    "actions": r"actions?|acts?|a(?=_?\d+$)",
}
_COUNTER = "(_?(ids?|index|idx|number|num|no))?"
_SINGLE = {
    "reward": r"(next_)?(rewards?|rews?)",
    "cost": "(?!)",  # only by option: a cost may also be a constraint beside the reward
    "time": "(?!)",
    "episode": rf"(episodes?|eps?|trajectory|traj|demo|trial|rollout){_COUNTER}|mdp_id",
    "step": rf"(steps?|time_?step|frame|transition){_COUNTER}|sequence_number",
    "terminal": r"(is_|next_)?(terminals?|terminateds?|terminations?)",
    "timeout": r"(is_|next_)?(time_?outs?|truncateds?|truncations?)|(infos?_)?timelimit_truncated",
    "done": r"(is_|next_)?dones?|is_last|episode_terminals?",
    "start": r"episode_starts?|is_first",
}
# Other libraries' names, which count only where the role has no column of a usual name.
_OTHERWISE = {"terminal": r"not_(dones?|terminals?)|absorbing"}
SUCCESS = r"(is_|next_)?success"
_NOT_AN_ACTION = (
    r"log_?p|(log_?)?(probs?|probability|probabilities)|logits?|mask|values?|dist_inputs"
)
_DOUBTFUL = r"(^|_)(prev|previous|last|id|time|timestamp|(log)?probs?)($|_)"
# What is known only after acting, or says who acted: a policy must not lean on either.
_HINDSIGHT = (
    rf"{SUCCESS}|(.+_)?(costs?|rewards?|returns?|score|operator|user|crew|comments?|notes?|remarks?)"
    r"|operator_.+|(next|new)_.+|.+_next"
)
ROLES = (*_STEMS, *_SINGLE)
TABLE_OPTIONS = (*ROLES, "decimal", "time_of_day")

Roles = dict[str, list[str]]


def find_roles(names: Sequence[str], options: ReadOptions) -> Roles:
    """The user's choices, then the usual spellings. Two plausible readings are an error."""
    given = {role: getattr(options, role) for role in ROLES if getattr(options, role) is not None}
    roles = {role: _matching(patterns, names) for role, patterns in given.items()}
    _require_one_payment(roles, options)
    if roles.get("cost"):
        roles["reward"] = []
    if rest := takes_the_rest(names, options):
        roles["observations"], roles["next_observations"] = [], roles.get("next_observations", [])
    # What only a wildcard made an observation may still have a role of its own.
    exact = [plain(name) for name in options.observations or () if not re.search(r"[*?]", name)]
    loose = [name for name in roles.get("observations", []) if plain(name) not in exact]
    for role in ROLES:
        taken = {name for each in roles.values() for name in each}
        free = [name for name in names if name not in taken]
        if role not in roles and role in _STEMS:
            roles[role] = _family(role, free)
        elif role not in roles:
            roles[role] = _single(role, free + loose, names)
        if role in _SINGLE and len(roles[role]) > 1:
            raise _ambiguous(role, roles[role])
    others = {name for role, each in roles.items() if role != "observations" for name in each}
    if rest:
        spare = [name for name in names if name and not re.fullmatch(_HINDSIGHT, plain(name))]
        loose = roles["observations"] = [name for name in spare if not is_intervention(name)]
    claimed = others.intersection(loose).union(roles["time"])
    roles["observations"] = [name for name in roles["observations"] if name not in claimed]
    if not roles["observations"]:
        raise DualiqError(
            f"{NO_OBSERVATIONS} (obs_0, obs_1, ...) among {listed(names)}. "
            "Name them with the options observations and actions."
        )
    used = [name for columns in roles.values() for name in columns]
    for name in used:
        if names.count(name) > 1 or used.count(name) > 1:
            raise DualiqError(f"column {name!r} appears twice, or has two roles.")
    return {role: columns for role, columns in roles.items() if columns}


def takes_the_rest(names: Sequence[str], options: ReadOptions) -> bool:
    """Whether this is a plant's log, in which every column with no other role is a reading."""
    if options.time is None or options.observations is not None:
        return False
    if options.actions is None:
        usual = rf"({_STEMS['observations']})(_?\d+|_.+)?"
        if not any(re.fullmatch(rf"({_STEMS['actions']})(_?\d+|_.+)?", plain(n)) for n in names):
            return False
    else:  # a plant may well have a sensor called `S1`, or a machine's `state`
        usual = r"(observations?|obs)(_?\d+|_.+)?|states?_?\d+"
    return not any(re.fullmatch(usual, plain(name)) for name in names)


def next_twins(roles: Roles) -> list[str]:
    """The next-observation columns in the order of the observations, matched by name."""

    def tail(name: str) -> str:
        return re.sub(
            rf"^({_STATE})_?", "", re.sub(r"^(next|new)_?|_next", "", plain(name), count=1)
        )

    twins = {tail(name): name for name in roles["next_observations"]}
    if missing := [name for name in roles["observations"] if tail(name) not in twins]:
        raise DualiqError(
            f"column {missing[0]!r} has no next observation of its name; "
            "list them, or none, with the option next_observations."
        )
    return [twins[tail(name)] for name in roles["observations"]]


def header_likeness(names: Sequence[str], options: ReadOptions) -> int:
    """How many of these names could be given a role."""
    given = [pattern for role in ROLES for pattern in getattr(options, role) or ()]
    usual = [
        *_SINGLE.values(),
        *(rf"(?:{stem})(_?\d+|_[^\W_]+(_[^\W_]+)?)?" for stem in _STEMS.values()),
    ]
    return sum(
        any(re.fullmatch(pattern, plain(name)) for pattern in usual)
        or any(matches(name, pattern) for pattern in given)
        for name in names
        if given or not re.match(r"[-+]?\.?\d", name)  # rows of numbers are many
    )


def episode_columns(names: Sequence[str], options: ReadOptions) -> list[str]:
    """In a table of labels: the column that is named as the data's is, or else as usual."""
    given = [name for name in names if any(matches(name, each) for each in options.episode or ())]
    return given or [name for name in names if re.fullmatch(_SINGLE["episode"], plain(name))]


def is_positional(columns: Sequence[str]) -> bool:
    """Whether columns are one vector, rather than quantities that go by their names."""
    parts = [re.fullmatch(r"(.*?)_?\d+", plain(name)) for name in columns]
    return len(columns) == 1 or (all(parts) and len({part[1] for part in parts if part}) == 1)


def listed(names: Sequence[str]) -> str:
    shown = names if len(names) <= 12 else [*names[:9], "...", *names[-2:]]
    return ", ".join(shown)


def _single(role: str, free: Sequence[str], names: Sequence[str]) -> list[str]:
    otherwise = _OTHERWISE.get(role, "(?!)")
    if role == "step" and "eps_id" in names:  # RLlib
        otherwise = "t"
    usual, other = (
        [name for name in free if re.fullmatch(pattern, plain(name))]
        for pattern in (_SINGLE[role], otherwise)
    )
    return usual or other


def _require_one_payment(roles: Roles, options: ReadOptions) -> None:
    if roles.get("cost") and roles.get("reward"):
        raise DualiqError("give the option reward or the option cost, and not both.")
    for role, opposite in (("reward", "cost"), ("cost", "reward")):
        for name in getattr(options, role) or ():
            if name.startswith(("-", "−")) and name not in roles[role]:
                raise DualiqError(f"{role} takes no minus sign; give {opposite}={name[1:]}.")


def _matching(patterns: Sequence[str], names: Sequence[str]) -> list[str]:
    found = []
    for pattern in patterns:
        exact = [name for name in names if name == pattern]
        named = exact or [name for name in names if matches(name, pattern)]
        if not named:
            raise unknown("column", pattern, names)
        found += _by_number(named) if is_positional(named) else named
    return found


def _by_number(names: Sequence[str]) -> list[str]:
    return sorted(names, key=lambda name: [int(number) for number in re.findall(r"\d+", name)])


def _family(role: str, names: Sequence[str]) -> list[str]:
    kinds = {}
    for name in names:
        match = re.fullmatch(rf"({_STEMS[role]})(?:_?(\d+)|_(.+))?", plain(name))
        if match and not (role == "actions" and re.fullmatch(_NOT_AN_ACTION, match[3] or "")):
            kinds[name] = (match[1], "numbered" if match[2] else "named" if match[3] else "bare")
    stems = len({re.sub(r"_.+_next$", "_next", stem) for stem, _ in kinds.values()})
    repeated = [name for name, count in Counter(map(plain, kinds)).items() if count > 1]
    doubtful = role == "actions" and any(re.search(_DOUBTFUL, plain(name)) for name in kinds)
    if len({kind for _, kind in kinds.values()}) > 1 or stems > 1 or repeated or doubtful:
        raise _ambiguous(role, list(kinds))
    return _by_number(list(kinds)) if kinds and is_positional(list(kinds)) else list(kinds)


def _ambiguous(role: str, names: Sequence[str]) -> DualiqError:
    return DualiqError(
        f"cannot tell which of {listed(names)} are the {role}. Name them with the option {role}."
    )
