# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The numbers that the fabric takes and the records that it lists. Import them from fabric.py."""

import enum
from dataclasses import dataclass
from ipaddress import IPv6Address


class Event(enum.IntEnum):
    """Asynchronous events, numbered as in enum ib_event_type."""

    CQ_ERR = 0
    QP_FATAL = 1
    QP_REQ_ERR = 2
    QP_ACCESS_ERR = 3
    COMM_EST = 4
    SQ_DRAINED = 5
    PATH_MIG = 6
    PATH_MIG_ERR = 7
    DEVICE_FATAL = 8
    PORT_ACTIVE = 9
    PORT_ERR = 10
    LID_CHANGE = 11
    PKEY_CHANGE = 12
    SM_CHANGE = 13
    SRQ_ERR = 14
    SRQ_LIMIT_REACHED = 15
    QP_LAST_WQE_REACHED = 16
    CLIENT_REREGISTER = 17
    GID_CHANGE = 18


class Status(enum.IntEnum):
    """Completion statuses, numbered as in enum ib_wc_status."""

    SUCCESS = 0
    LOC_LEN_ERR = 1
    LOC_QP_OP_ERR = 2
    LOC_PROT_ERR = 4
    WR_FLUSH_ERR = 5
    MW_BIND_ERR = 6
    REM_INV_REQ_ERR = 9
    REM_ACCESS_ERR = 10
    REM_OP_ERR = 11
    RETRY_EXC_ERR = 12
    RNR_RETRY_EXC_ERR = 13
    GENERAL_ERR = 21


class Cm(enum.IntEnum):
    """CM messages, by attribute ID."""

    REQ = 0x10
    MRA = 0x11
    REJ = 0x12
    REP = 0x13
    RTU = 0x14
    DREQ = 0x15
    DREP = 0x16


@dataclass(frozen=True)
class Qp:
    """A queue pair as it was when listed."""

    qpn: int
    type: str  # SMI, GSI, UD or RC
    state: str  # RESET, INIT, RTR, RTS, SQE or ERR
    owner: str
    port: int  # 0 until the QP first reaches INIT
    qkey: int
    pkey_index: int
    pkey: int
    send_cq: int
    recv_cq: int
    create_flags: int  # enum ib_qp_create_flags
    sq_size: int
    sq_used: int  # posted and not yet retired by a poll
    rq_size: int
    rq_ready: int  # posted and not yet filled; like rq_size, the SRQ's if there is one
    # Only for RC:
    srq: int = 0  # its number, or 0 for none
    access: int = 0  # enum ib_access_flags: what the remote end may do
    dlid: int = 0
    dest_qpn: int = 0
    path_mtu: int = 0  # in bytes
    sq_psn: int = 0  # of the next send to be posted
    rq_psn: int = 0  # expected next
    timeout: int = 0  # 4.096 us << timeout; 0 is for ever
    retry_count: int = 0
    rnr_retry: int = 0  # 7 is for ever
    min_rnr_timer: int = 0  # as coded on the wire: 0 is 655 ms


@dataclass(frozen=True)
class Srq:
    """A shared receive queue as it was when listed."""

    srqn: int
    owner: str
    size: int
    max_sge: int
    ready: int  # posted and not yet filled
    limit: int
    dead: int


@dataclass(frozen=True)
class Cq:
    """A completion queue as it was when listed."""

    cqn: int
    owner: str
    size: int
    used: int
    armed: int
    dead: int
    vector: int
    moderation_count: int
    moderation_us: int


@dataclass(frozen=True)
class Group:
    """One entry of an HCA's multicast attach table."""

    mgid: IPv6Address
    mlid: int
    qpns: tuple[int, ...]
    deaf: tuple[int, ...] = ()  # attached before their QP was last reset
