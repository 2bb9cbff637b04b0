"""Writes XSpace captures by hand, for tests, benchmarks and the built sample.

    space = Space()
    core = space.tpu(0)
    core.launch(0, 30)
    core.op("fusion.1", 0, 30, "jit(step)/Net/mlp/dot_general:")
    xtrace.load(space.to_bytes())

Times are microseconds. A stat is written by its Python type; `Ref` makes an interned string.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from xtrace.inputs.readers.messages import message_class

START_NS = 1_800_000_000 * 10**9
PROGRAM_ID = 2**63 + 7  # TPU program ids do not fit a signed integer


class Ref(str):
    """A string stat that is stored once, in the plane's stat metadata."""


def ps(microseconds: float) -> int:
    return round(microseconds * 1_000_000)


class Plane:
    def __init__(self, message: Any) -> None:
        self.message = message
        self._stat_ids: dict[str, int] = {}
        self._kind_ids: dict[tuple[object, ...], int] = {}
        self._lines: dict[str, Any] = {}

    def stat_id(self, name: str) -> int:
        if name not in self._stat_ids:
            key = self._stat_ids[name] = len(self._stat_ids) + 1
            self.message.stat_metadata.add(key=key, value={"id": key, "name": name.encode()})
        return self._stat_ids[name]

    def add_stats(self, owner: Any, stats: Mapping[str, Any]) -> None:
        for name, value in stats.items():
            if value is None:
                continue
            stat = owner.stats.add(metadata_id=self.stat_id(name))
            if isinstance(value, Ref):
                stat.ref_value = self.stat_id(value)
            elif isinstance(value, str):
                stat.str_value = value.encode()
            elif isinstance(value, bytes):
                stat.bytes_value = value
            elif isinstance(value, float):
                stat.double_value = value
            elif value >= 2**63:
                stat.uint64_value = value
            else:
                stat.int64_value = value

    def kind(self, name: str, display_name: str = "", /, **stats: Any) -> int:
        """The id of the event metadata with these contents, added if it is new."""
        identity = (name, display_name, *stats.items())
        if identity not in self._kind_ids:
            key = self._kind_ids[identity] = len(self._kind_ids) + 1
            entry = self.message.event_metadata.add(
                key=key, value={"id": key, "name": name.encode()}
            )
            if display_name:
                entry.value.display_name = display_name.encode()
            self.add_stats(entry.value, stats)
        return self._kind_ids[identity]

    def line(self, name: str, line_id: int | None = None, timestamp_ns: int = 0) -> Any:
        if name not in self._lines:
            line_id = len(self._lines) + 1 if line_id is None else line_id
            self._lines[name] = self.message.lines.add(id=line_id, name=name.encode())
            if timestamp_ns:
                self._lines[name].timestamp_ns = timestamp_ns
        return self._lines[name]

    def event(
        self, line: str, kind: str | int, start: float, duration: float, /, **stats: Any
    ) -> Any:
        """`kind` is a name, or an id from `kind`."""
        key = self.kind(kind) if isinstance(kind, str) else kind
        event = self.line(line).events.add(
            metadata_id=key, offset_ps=ps(start), duration_ps=ps(duration)
        )
        self.add_stats(event, stats)
        return event


class TpuPlane(Plane):
    def __init__(self, message: Any) -> None:
        super().__init__(message)
        self._symbols: dict[tuple[int, str], int] = {}

    def launch(
        self,
        start: float,
        duration: float,
        name: str = "jit_step",
        program: int = PROGRAM_ID,
        **stats: Any,
    ) -> None:
        self.event("XLA Modules", f"{name}({program})", start, duration, **stats)

    def op_kind(
        self,
        op: str,
        name: str = "",
        text: str = "f32[8]{0} fusion(f32[8]{0} %p)",
        category: str = "",
        program: int = PROGRAM_ID,
        **stats: Any,
    ) -> int:
        """`text` is the HLO after the equals sign. The category defaults to its opcode."""
        opcode = "".join(re.findall(r" ([a-z][\w-]*)\(", text)[:1])
        return self.kind(
            f"%{op} = {text}",
            op,
            hlo_category=category or {"fusion": "loop fusion"}.get(opcode, opcode),
            program_id=program,
            symbol_id=self._symbols.setdefault((program, op), len(self._symbols) + 1),
            tf_op=name or None,
            **stats,
        )

    def op(
        self,
        op: str,
        start: float,
        duration: float,
        name: str = "",
        device_times: tuple[float, float] | None = None,
        **facts: Any,
    ) -> Any:
        offset, length = device_times or (start, duration)
        times = {"device_offset_ps": ps(offset), "device_duration_ps": ps(length)}
        return self.event("XLA Ops", self.op_kind(op, name, **facts), start, duration, **times)


class GpuPlane(Plane):
    def kernel(
        self,
        op: str,
        start: float,
        duration: float,
        stream: int = 1,
        kernel: str = "",
        program: int = 1,
        **stats: Any,
    ) -> None:
        xla = {"hlo_op": Ref(op), "hlo_module": Ref("jit_step"), "program_id": program}
        line = f"Stream #{stream}(Compute)"
        self.event(
            line, kernel or op, start, duration, **{**xla, "tf_op": Ref("XlaModule:"), **stats}
        )


class HostPlane(Plane):
    def span(
        self, name: str, start: float, duration: float, thread: str = "python", **stats: Any
    ) -> None:
        self.event(thread, name, start, duration, **stats)

    def step(self, number: int, start: float, duration: float) -> None:
        self.span("train", start, duration, step_num=number, _r=1)

    def cpu_op(
        self,
        op: str,
        start: float,
        duration: float,
        thread: str = "tf_XLAEigen/1",
        program: int = 1,
        **stats: Any,
    ) -> None:
        """Pass `device_ordinal` and `run_id` to write it as JAX does."""
        xla = {"hlo_op": Ref(op), "hlo_module": Ref("jit_step"), "program_id": program}
        self.event(thread, op, start, duration, **xla, **stats)
        self.event(thread, f"end: {op}", start + duration, 0)


def instruction(op: str, name: str = "", opcode: str = "fusion", **fields: Any) -> dict[str, Any]:
    """For `Space.program`. `members` and `operands` are instructions and names of such."""
    metadata = {"op_name": name.encode(), **fields.pop("metadata", {})}
    return {"name": op.encode(), "opcode": opcode.encode(), "metadata": metadata, **fields}


class Space:
    def __init__(
        self, host: str = "worker-0", start_ns: int | None = START_NS, stop_ns: int | None = None
    ) -> None:
        self.message = message_class("XSpace")(hostnames=[host.encode()] if host else [])
        self._planes: dict[str, Any] = {}
        if start_ns is not None:
            self.plane("Task Environment", profile_start_time=start_ns, profile_stop_time=stop_ns)

    def plane(self, name: str, plane_class: type[Plane] = Plane, /, **stats: Any) -> Any:
        if name not in self._planes:
            plane = self._planes[name] = plane_class(self.message.planes.add(name=name.encode()))
            plane.add_stats(plane.message, stats)
        return self._planes[name]

    def tpu(self, ordinal: int = 0, global_id: int | None = None, **stats: Any) -> TpuPlane:
        details = message_class("CoreDetails")(
            global_core_id=ordinal if global_id is None else global_id
        )
        facts = {
            "device_type_string": "TPU v3",
            "core_details": details.SerializeToString(),
            "peak_teraflops_per_second": 100.0,
            "peak_hbm_bw_gigabytes_per_second": 1000.0,
        }
        return self.plane(f"/device:TPU:{ordinal}", TpuPlane, **{**facts, **stats})

    def gpu(self, ordinal: int = 0) -> GpuPlane:
        return self.plane(f"/device:GPU:{ordinal}", GpuPlane, device_vendor="Nvidia")

    def host(self) -> HostPlane:
        return self.plane("/host:CPU", HostPlane)

    def program(
        self,
        instructions: Sequence[Mapping[str, Any]],
        program: int = 1,
        devices: Sequence[int] = (),
        name: str = "jit_step",
        is_scheduled: bool = False,
    ) -> None:
        """Add the HLO of a program. A schedule runs the instructions in the order given."""
        module = message_class("HloModule")(name=name.encode(), entry_computation_id=1)
        ids: dict[bytes, int] = {}

        def add_computation(members: Sequence[Mapping[str, Any]]) -> int:
            computation = module.computations.add(id=len(module.computations) + 1)
            for fields in map(dict, members):
                called = [add_computation(fields.pop("members"))] if "members" in fields else []
                operands = [ids[operand.encode()] for operand in fields.pop("operands", ())]
                ids[fields["name"]] = 2**33 + len(ids)
                computation.instructions.add(
                    id=ids[fields["name"]],
                    called_computation_ids=called,
                    operand_ids=operands,
                    **fields,
                )
            if is_scheduled:
                order = {"instruction_ids": [member.id for member in computation.instructions]}
                module.schedule.entries.add(computation_id=computation.id, sequence=order)
            return computation.id

        add_computation(instructions)
        for device in devices:
            module.device_assignment.computation_devices.add(replica_device_ids=[device])
        encoded = message_class("HloProto")(hlo_module=module).SerializeToString()
        self.plane("/host:metadata").kind(f"{name}({program})", **{"Hlo Proto": encoded})

    def to_bytes(self) -> bytes:
        return self.message.SerializeToString()

    def write(self, path: Path) -> Path:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(self.to_bytes())
        return path
