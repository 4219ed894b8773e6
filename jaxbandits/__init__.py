"""A batched bandit simulator: give `simulate` an environment and some policies."""

from . import analysis, envs, files, policies, random, testing
from .analysis.curves import plot
from .core.arms import Arms, Outcome, Scene
from .core.nodes import Node, Turn
from .core.observations import Feedback, Obs
from .core.policy import Policy
from .core.problem import Problem
from .core.version import __version__ as __version__
from .core.wrapper import Wrapper
from .engine.agent import Agent
from .engine.identification import identify
from .engine.replaying import replay
from .engine.simulate import simulate, trace
from .engine.sweep import sweep, zipped
from .figures.reproduce import reproduce
from .figures.starting_point import panel
from .loop.faults import SimulationError
from .loop.rollout import rollout
from .policies.rule import Rule
from .storage.compile_cache import cache_programs
from .storage.files import load, save

__all__ = [
    "Agent",
    "Arms",
    "Feedback",
    "Node",
    "Obs",
    "Outcome",
    "Policy",
    "Problem",
    "Rule",
    "Scene",
    "SimulationError",
    "Turn",
    "Wrapper",
    "analysis",
    "cache_programs",
    "envs",
    "files",
    "identify",
    "load",
    "panel",
    "plot",
    "policies",
    "random",
    "replay",
    "reproduce",
    "rollout",
    "save",
    "simulate",
    "sweep",
    "testing",
    "trace",
    "zipped",
]
