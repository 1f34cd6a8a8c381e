include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/lacuna)
install(TARGETS lacuna EXPORT lacunaTargets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/lacuna TYPE INCLUDE)
install(EXPORT lacunaTargets NAMESPACE lacuna:: DESTINATION ${package_dir})
install(FILES LICENSE TYPE DOC)

if(TARGET lacuna_distributed)
  install(TARGETS lacuna_distributed EXPORT lacunaDistributedTargets)
  install(EXPORT lacunaDistributedTargets NAMESPACE lacuna:: DESTINATION ${package_dir})
endif()
if(TARGET lacuna::NCCL)
  cmake_path(GET LACUNA_NCCL_LIBRARY PARENT_PATH lacuna_nccl_folder)
endif()

get_target_property(LACUNA_LIBRARY_TYPE lacuna TYPE)
configure_package_config_file(cmake/lacunaConfig.cmake.in lacunaConfig.cmake
                              INSTALL_DESTINATION ${package_dir})
write_basic_package_version_file(lacunaConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/lacunaConfig.cmake
              ${PROJECT_BINARY_DIR}/lacunaConfigVersion.cmake cmake/Dependencies.cmake
        DESTINATION ${package_dir})
