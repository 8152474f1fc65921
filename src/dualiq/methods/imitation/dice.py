"""KL dual-V on a learned reward: DemoDICE and LobsDICE (Kim et al.), SMODICE (Ma et al.)."""

from dataclasses import replace
from functools import partial

from pydantic import NonNegativeFloat

from dualiq.methods.cloning import trained_actor
from dualiq.methods.contract import Form, Method, Needs, Source, Stage
from dualiq.methods.parts.discriminator import Discriminator, DiscriminatorSettings, Reads
from dualiq.methods.parts.dual_v import DualVStageSettings, dual_v_stage, normalised_kl
from dualiq.networks.shapes import Shapes


class DICESettings(DualVStageSettings, DiscriminatorSettings):
    alpha: NonNegativeFloat = 1.0


def stages(reads: Reads, source: Source, settings: DICESettings, shapes: Shapes) -> list[Stage]:
    discriminator = Discriminator(settings, reads, source)
    return [
        discriminator.stage(shapes, settings.discriminator_steps),
        dual_v_stage(
            settings,
            shapes,
            objective=normalised_kl(1 + settings.alpha),
            reward=discriminator.log_ratio,
            source=source,
            restarts=True,
        ),
    ]


DEMODICE = Method(
    name="demodice",
    summary="Cloning weighted by a visitation ratio towards the best level.",
    settings=DICESettings,
    needs=Needs(levels=2),
    stages=partial(stages, "state-action", "pooled"),
    policy=trained_actor,
    form=Form("V", "full", "match the expert, near the data"),
)
SMODICE = Method(
    name="smodice",
    summary="Matching the expert's states, with actions from the other data alone.",
    settings=DICESettings,
    needs=Needs(levels=2, expert_actions=False),
    stages=partial(stages, "state", "rest"),
    policy=trained_actor,
    form=Form("V", "full", "match the expert"),
)
LOBSDICE = replace(
    SMODICE,
    name="lobsdice",
    summary="Matching the expert's pairs of consecutive states.",
    stages=partial(stages, "transition", "rest"),
    form=Form("V", "full", "match the expert, near the data"),
)
