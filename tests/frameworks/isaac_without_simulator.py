"""Isaac Lab's own environment class, managers and terms, around a scene of random numbers.

Only Isaac Sim is mocked: its modules, the simulation, and the data of the assets and sensors.
"""

import importlib.abc
import importlib.machinery
import importlib.metadata
import sys
import types
from unittest import mock

import torch

_PACKAGE = importlib.metadata.distribution("isaaclab")
IS_3 = _PACKAGE.version.startswith("3")
SOURCE = _PACKAGE.locate_file("isaaclab/source")
TASKS = _PACKAGE.locate_file("isaaclab_tasks") if IS_3 else SOURCE / "isaaclab_tasks" / "isaaclab_tasks"
_MOCKED = (
    "omni",
    "pxr",
    "carb",
    "isaacsim",
    "usdrt",
    "Semantics",
    "hid",
    "flatdict",
    "isaaclab_contrib",
    "isaaclab_assets",
)


class _Anything(mock.MagicMock):
    @property
    def __name__(self):  # Isaac Lab's configs ask their values for it
        return self._extract_mock_name()


class _Mocks(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(self, name, path, target=None):
        if name.partition(".")[0] in _MOCKED:
            return importlib.machinery.ModuleSpec(name, self, is_package=True)
        return None

    def create_module(self, spec):
        module = _Anything(name=spec.name)
        module.SimulationContext = module.XFormPrim = object  # Isaac Lab derives from these
        return module

    def exec_module(self, module):
        pass


sys.meta_path.insert(0, _Mocks())
if not IS_3:
    sys.path[:0] = [str(SOURCE / "isaaclab")]


def task_module(path):
    """Without the packages above it, which would register every task and its robots."""
    parts = ["isaaclab_tasks", *path.split(".")]
    for depth in range(1, len(parts)):
        package = sys.modules.setdefault(".".join(parts[:depth]), types.ModuleType(".".join(parts[:depth])))
        package.__path__ = [str(TASKS.joinpath(*parts[1:depth]))]
    return importlib.import_module(".".join(parts))


from isaaclab.envs import ManagerBasedRLEnv  # noqa: E402  (first, since the packages import each other)

# isort: split
from isaaclab import managers  # noqa: E402
from isaaclab.sensors import ContactSensor  # noqa: E402
from isaaclab.utils.string import resolve_matching_names  # noqa: E402

JOINTS = [f"{leg}_{part}" for part in ("hip", "knee") for leg in ("FL", "FR", "HL", "HR")]
BODIES = ["base", "FL_foot", "FR_foot", "HL_foot", "HR_foot"]
_SHAPES = {
    "joint_pos joint_vel joint_acc applied_torque computed_torque default_joint_pos soft_joint_vel_limits": (8,),
    "root_pos_w root_lin_vel_b root_lin_vel_w root_ang_vel_b root_ang_vel_w projected_gravity_b FORWARD_VEC_B": (3,),
    "root_quat_w root_link_quat_w": (4,),
    "root_state_w": (13,),
    "soft_joint_pos_limits": (8, 2),
    "body_pos_w body_link_pos_w body_com_lin_vel_w net_normal_forces_w body_lin_vel_w body_lin_acc_w ray_hits_w": (
        5,
        3,
    ),
    "body_quat_w body_link_quat_w": (5, 4),
    "net_forces_w_history net_normal_forces_w_history": (3, 5, 3),
    "force_matrix_w normal_force_matrix_w": (1, 1, 3),
    "current_air_time current_contact_time last_air_time last_contact_time": (5,),
    "target_pos_w target_pos_source": (3, 3),
    "target_quat_w target_quat_source": (3, 4),
}


def _drawn(name, shape, device=None):
    values = torch.randn(shape, device=device)
    if "quat" in name:
        values /= values.norm(dim=-1, keepdim=True)
    elif name in ("root_state_w", "pose"):
        values[:, 3:7] /= values[:, 3:7].norm(dim=-1, keepdim=True)
    elif "time" in name:
        values = (0.1 * values).clamp(min=0)
    return values


def as_given(tensor):
    """Isaac Lab 3 gives its own proxy of a Warp array."""
    if not IS_3:
        return tensor
    import warp
    from isaaclab.utils.warp import ProxyArray

    return ProxyArray(warp.from_torch(tensor))


class Asset:
    joint_names, body_names = JOINTS, BODIES
    num_joints, num_bodies = len(JOINTS), len(BODIES)

    def __init__(self, count):
        self.cfg = types.SimpleNamespace(track_air_time=True)
        self.state = {name: _drawn(name, (count, *shape)) for names, shape in _SHAPES.items() for name in names.split()}
        self.data = types.SimpleNamespace(**{name: as_given(values) for name, values in self.state.items()})
        self.actuators = types.SimpleNamespace(
            applied_effort=self.data.applied_torque, computed_effort=self.data.computed_torque
        )

    def redraw(self, ids):
        for name, values in self.state.items():
            values[ids] = _drawn(name, values.shape, values.device)[ids]

    def find_joints(self, names, preserve_order=False):
        return resolve_matching_names(names, JOINTS, preserve_order)

    def find_bodies(self, names, preserve_order=False):
        return resolve_matching_names(names, BODIES, preserve_order)


class Sensor(Asset):
    def compute_first_contact(self, dt):
        if not IS_3:
            return ContactSensor.compute_first_contact(self, dt)
        time = self.state["current_contact_time"]  # there it is a kernel of the physics back end
        return as_given(((time > 0) & (time < dt + 1e-8)).float())


class Scene:
    def __init__(self, count, assets, sensors):
        self.num_envs = count
        self.env_origins = torch.randn(count, 3)
        self.sensors = {name: Sensor(count) for name in sensors}
        self._all = {name: Asset(count) for name in assets} | self.sensors

    def keys(self):
        return list(self._all)

    def __getitem__(self, name):
        return self._all[name]

    def update(self, dt):
        self.reset(slice(None))

    def reset(self, ids):
        for entity in self._all.values():
            entity.redraw(ids)

    def get_state(self):
        return {name: {key: values.clone() for key, values in one.state.items()} for name, one in self._all.items()}

    def reset_to(self, state):
        for name, arrays in state.items():
            for key, values in arrays.items():
                self._all[name].state[key].copy_(values)

    def write_data_to_sim(self):
        pass


class Efforts(managers.ActionTerm):
    action_dim = len(JOINTS)
    raw_actions = processed_actions = None

    def process_actions(self, actions):
        pass

    def apply_actions(self):
        pass


class Command(managers.CommandTerm):
    def __init__(self, cfg, env):
        super().__init__(cfg, env)
        self._values = _drawn("pose", (env.num_envs, 7))

    @property
    def command(self):
        return self._values

    def _resample_command(self, ids):
        self._values[ids] = _drawn("pose", self._values.shape, self.device)[ids]

    def _update_command(self):
        pass

    def _update_metrics(self):
        pass


def make_env(
    rewards, terminations, count=6, assets=("robot",), sensors=("contact_forces",), curriculum=None, device="cpu"
):
    torch.manual_seed(0)
    env = ManagerBasedRLEnv.__new__(ManagerBasedRLEnv)
    env._is_closed = True  # there is no app to shut down
    env.cfg = types.SimpleNamespace(
        decimation=1,
        sim=types.SimpleNamespace(dt=0.02, render_interval=1),
        episode_length_s=0.2,
        is_finite_horizon=False,
        num_rerenders_on_reset=0,
        wait_for_textures=False,
        compute_final_obs=False,
        rewards=rewards,
    )
    env.sim = mock.MagicMock(device=device, **{"has_gui.return_value": False, "has_rtx_sensors.return_value": False})
    if IS_3:
        env.sim.configure_mock(is_rendering=False, **{"consume_reset_request.return_value": False})
        env._physics_handles_decimation, env.has_rtx_sensors, env.video_recorders = False, False, []
        env.render_enabled = False
    env.scene = Scene(count, assets, sensors)
    env.extras, env.common_step_counter, env._sim_step_counter = {}, 0, 0
    env.episode_length_buf = torch.zeros(count, dtype=torch.long)
    command = managers.CommandTermCfg(class_type=Command, resampling_time_range=(0.1, 0.1))
    command.orientation_success_threshold = 2.0
    seen = managers.ObservationGroupCfg()
    seen.joints = managers.ObservationTermCfg(func=lambda env: env.scene["robot"].state["joint_pos"])
    env.event_manager = managers.EventManager({}, env)
    env.command_manager = managers.CommandManager(types.SimpleNamespace(base_velocity=command), env)
    env.recorder_manager = managers.RecorderManager({}, env)
    env.action_manager = managers.ActionManager(
        types.SimpleNamespace(all=managers.ActionTermCfg(class_type=Efforts, asset_name="robot")), env
    )
    env.observation_manager = managers.ObservationManager({"policy": seen}, env)
    env.termination_manager = managers.TerminationManager(terminations, env)
    env.reward_manager = managers.RewardManager(rewards, env)
    env.curriculum_manager = managers.CurriculumManager(curriculum or {}, env)
    env.reset()
    return env
