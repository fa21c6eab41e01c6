from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Up(_message.Message):
    __slots__ = ("protocol", "hello", "answer", "refusal", "sighting")
    PROTOCOL_FIELD_NUMBER: _ClassVar[int]
    HELLO_FIELD_NUMBER: _ClassVar[int]
    ANSWER_FIELD_NUMBER: _ClassVar[int]
    REFUSAL_FIELD_NUMBER: _ClassVar[int]
    SIGHTING_FIELD_NUMBER: _ClassVar[int]
    protocol: int
    hello: Hello
    answer: Answer
    refusal: str
    sighting: Sighting
    def __init__(self, protocol: _Optional[int] = ..., hello: _Optional[_Union[Hello, _Mapping]] = ..., answer: _Optional[_Union[Answer, _Mapping]] = ..., refusal: _Optional[str] = ..., sighting: _Optional[_Union[Sighting, _Mapping]] = ...) -> None: ...

class Hello(_message.Message):
    __slots__ = ("name", "run", "live")
    NAME_FIELD_NUMBER: _ClassVar[int]
    RUN_FIELD_NUMBER: _ClassVar[int]
    LIVE_FIELD_NUMBER: _ClassVar[int]
    name: str
    run: str
    live: bool
    def __init__(self, name: _Optional[str] = ..., run: _Optional[str] = ..., live: _Optional[bool] = ...) -> None: ...

class Answer(_message.Message):
    __slots__ = ("turn", "payload", "clock_s")
    TURN_FIELD_NUMBER: _ClassVar[int]
    PAYLOAD_FIELD_NUMBER: _ClassVar[int]
    CLOCK_S_FIELD_NUMBER: _ClassVar[int]
    turn: int
    payload: bytes
    clock_s: float
    def __init__(self, turn: _Optional[int] = ..., payload: _Optional[bytes] = ..., clock_s: _Optional[float] = ...) -> None: ...

class Sighting(_message.Message):
    __slots__ = ("id", "end", "code")
    ID_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    CODE_FIELD_NUMBER: _ClassVar[int]
    id: str
    end: int
    code: bytes
    def __init__(self, id: _Optional[str] = ..., end: _Optional[int] = ..., code: _Optional[bytes] = ...) -> None: ...

class Down(_message.Message):
    __slots__ = ("kind", "turn", "frames", "run", "offset_s", "threads", "stride_s")
    class Kind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        CLOCK: _ClassVar[Down.Kind]
        WELCOME: _ClassVar[Down.Kind]
        SURVEY: _ClassVar[Down.Kind]
        TRAIN: _ClassVar[Down.Kind]
        DISMISS: _ClassVar[Down.Kind]
    CLOCK: Down.Kind
    WELCOME: Down.Kind
    SURVEY: Down.Kind
    TRAIN: Down.Kind
    DISMISS: Down.Kind
    KIND_FIELD_NUMBER: _ClassVar[int]
    TURN_FIELD_NUMBER: _ClassVar[int]
    FRAMES_FIELD_NUMBER: _ClassVar[int]
    RUN_FIELD_NUMBER: _ClassVar[int]
    OFFSET_S_FIELD_NUMBER: _ClassVar[int]
    THREADS_FIELD_NUMBER: _ClassVar[int]
    STRIDE_S_FIELD_NUMBER: _ClassVar[int]
    kind: Down.Kind
    turn: int
    frames: _containers.RepeatedScalarFieldContainer[bytes]
    run: str
    offset_s: float
    threads: int
    stride_s: float
    def __init__(self, kind: _Optional[_Union[Down.Kind, str]] = ..., turn: _Optional[int] = ..., frames: _Optional[_Iterable[bytes]] = ..., run: _Optional[str] = ..., offset_s: _Optional[float] = ..., threads: _Optional[int] = ..., stride_s: _Optional[float] = ...) -> None: ...
