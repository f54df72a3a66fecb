//! Which kind of file system each mount under a source has.

use std::path::Path;
use std::sync::Mutex;

use foldhash::HashMap;

/// ext2 to ext4, XFS, Btrfs, ZFS, F2FS, bcachefs, tmpfs, ramfs, overlayfs, JFS, ReiserFS, NILFS,
/// FAT, exFAT, NTFS, UBIFS, JFFS2, SquashFS, EROFS and ISO 9660, by their numbers in `statfs`.
const LOCAL_TYPES: [u32; 20] = [
    0xef53,
    0x5846_5342,
    0x9123_683e,
    0x2fc1_2fc1,
    0xf2f5_2010,
    0xca45_1a4e,
    0x0102_1994,
    0x8584_58f6,
    0x794c_7630,
    0x3153_464a,
    0x5265_4973,
    0x3434,
    0x4d44,
    0x2011_bab0,
    0x7366_746e,
    0x2405_1905,
    0x72b6,
    0x7371_7368,
    0xe0f5_e1e2,
    0x9660,
];
/// NFS, SMB in three forms, Ceph, Lustre, GPFS, BeeGFS, AFS in two forms, 9P, GFS2, OCFS2 and FUSE.
const SHARED_TYPES: [u32; 14] = [
    0x6969,
    0x517b,
    0xff53_4d42,
    0xfe53_4d42,
    0x00c3_6400,
    0x0bd0_0bd0,
    0x4750_4653,
    0x1983_0326,
    0x5346_414f,
    0x6b41_4653,
    0x0102_1997,
    0x0116_1970,
    0x7461_636f,
    0x6573_5546,
];

/// The kind of file system that a mount has.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FileSystem {
    /// Every write passes through this kernel, so leases and file events can be trusted.
    Local,
    /// Other machines are likely to see the same files.
    Shared,
    Unknown,
}

impl FileSystem {
    pub fn of(path: &Path) -> Option<Self> {
        let number = rustix::fs::statfs(path).ok()?.f_type as u32;
        Some(if LOCAL_TYPES.contains(&number) {
            Self::Local
        } else if SHARED_TYPES.contains(&number) {
            Self::Shared
        } else {
            Self::Unknown
        })
    }
}

/// The file systems of the devices that were seen since the last listing began.
#[derive(Debug, Default)]
pub struct Mounts(Mutex<HashMap<u64, FileSystem>>);

impl Mounts {
    /// `path` is any path on the device.
    pub fn is_local(&self, device: u64, path: &Path) -> bool {
        let known = self.devices().get(&device).copied();
        let found = known.or_else(|| {
            FileSystem::of(path).inspect(|found| _ = self.devices().insert(device, *found))
        });
        found == Some(FileSystem::Local)
    }

    pub fn are_all_local(&self) -> bool {
        self.devices().values().all(|system| *system == FileSystem::Local)
    }

    /// A later mount can get the device number of an earlier one.
    pub fn clear(&self) {
        self.devices().clear();
    }

    fn devices(&self) -> std::sync::MutexGuard<'_, HashMap<u64, FileSystem>> {
        self.0.lock().expect("no holder panics")
    }
}
