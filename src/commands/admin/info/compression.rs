//! INFO's Compression section.

use super::InfoWriter;
use crate::commands::prelude::*;

pub(super) fn write_compression(cx: &mut CommandContext<'_>, report: &mut InfoWriter) {
    let counters = cx.keys.get_compression_counters();
    report.add_flag("compression_enabled", cx.state.config.compression);
    report.add_flag("compression_in_progress", cx.keys.is_compressing());
    report.add_field("compressed_blocks", counters.block_count);
    report.add_field("compression_plain_bytes", counters.plain_bytes);
    report.add_field("compression_stored_bytes", counters.compressed_bytes);
    report.add_field("compression_saved_bytes", counters.get_saved_bytes());
    report.add_field("compression_dictionaries", counters.dictionary_count);
    report.add_field("compression_dictionary_bytes", counters.dictionary_bytes);
    report.add_field("compression_trainings", counters.trainings);
    report.add_field("compression_attempts", counters.compressions);
    report.add_field("compression_rejections", counters.rejections);
    report.add_field("compression_decompressions", counters.decompressions);
    report.add_field("compression_promotions", counters.promotions);
    report.add_field("compression_cron_milliseconds", cx.state.stats.compression_nanos / 1_000_000);
}
