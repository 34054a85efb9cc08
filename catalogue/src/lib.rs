//! The list of every built-in spout and bolt that the binary has.

use gale_operator::Catalogue;

pub fn built_ins() -> Catalogue {
    let mut catalogue = Catalogue::default();
    gale_builtins::register(&mut catalogue);
    gale_file::register(&mut catalogue);
    gale_jvm::register(&mut catalogue);
    #[cfg(feature = "kafka")]
    gale_kafka::register(&mut catalogue);
    #[cfg(feature = "mqtt")]
    gale_mqtt::register(&mut catalogue);
    gale_multilang::register(&mut catalogue);
    gale_net::register(&mut catalogue);
    gale_postgres::register(&mut catalogue);
    catalogue
}
