//! What every row is given: the options, the catalogs, and the Consul that is too slow to seed twice.

use std::cell::OnceCell;

use crate::fleet::Fleet;
use crate::options::Options;
use crate::servers::Registry;

pub struct Lab {
    pub options: Options,
    large: OnceCell<Registry>,
}

impl Lab {
    pub fn new(options: Options) -> Self {
        Self { options, large: OnceCell::new() }
    }

    pub fn standard_fleet(&self) -> Fleet {
        self.fleet(1_000, 5)
    }

    pub fn large_fleet(&self) -> Fleet {
        self.fleet(10_000, 10)
    }

    pub fn standard(&self) -> Registry {
        Registry::start(self.standard_fleet())
    }

    pub fn medium(&self) -> Registry {
        Registry::start(self.fleet(2_000, 5))
    }

    /// A row that changes it must change it back.
    pub fn large(&self) -> &Registry {
        self.large.get_or_init(|| Registry::start(self.large_fleet()))
    }

    pub fn tenth_of_large(&self) -> Registry {
        Registry::start(self.fleet(1_000, 10))
    }

    fn fleet(&self, services: u32, size: u32) -> Fleet {
        Fleet { services: services / self.options.shrink, size }
    }
}
